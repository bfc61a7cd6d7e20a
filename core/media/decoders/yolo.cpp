// The heads of YOLOv5, YOLOv8 and their kin: for each candidate a box by its centre and size, perhaps an
// objectness, class scores, and then keypoints, mask weights or an angle.

#include <algorithm>

#include "core/media/decoders/decoder.hpp"
#include "core/media/decoders/value_checks.hpp"

namespace sluice {
namespace {

constexpr int kBoxValues = 4;

using Row = RowSample::Row;

class YoloDecoder final : public Decoder {
 public:
  YoloDecoder(Description& description, const DecoderInputs& model)
      : output_(model.output(description.text("detect.output", model.outputs.at(0).name))),
        by_row_(description.flag("detect.layout", "by-column", "by-row")),
        has_objectness_(description.flag("detect.objectness", "none", "first")),
        format_(read_box_format(description, BoxFormat::cxcywh)),
        unit_(read_box_unit(description, model, false)),
        side_(std::max(model.width, model.height)),
        extras_(read_extras(description, model)) {
    const Shape& shape = model.outputs[output_].type.shape;
    const int others = first_class() + extras_.values;
    if (shape.size() != 3 || !model.is_fixed_batch(shape) || shape[by_row_ ? 2 : 1] <= others) {
      model.misfit(output_, by_row_ ? fmt::format("[{},candidates,{}+classes]", model.batch, others)
                                    : fmt::format("[{},{}+classes,candidates]", model.batch, others));
    }
    candidates_ = shape[by_row_ ? 1 : 2];
    fields_ = shape[by_row_ ? 2 : 1];
    classes_ = static_cast<int>(fields_ - others);
  }

  [[nodiscard]] int classes() const override { return classes_; }
  [[nodiscard]] Extras extras() const override { return extras_; }

  void find(Tensors outputs, int picture, Candidates& candidates) const override {
    const OutputValues values(outputs[output_], picture);
    if (unit_.x == 1 && ends_in_far_corner(values))
      throw Contradiction("its boxes are not in pixels", {"[detect]\nbox-units = \"fraction\""});
    const std::vector<float> bounds = score_bounds(values);
    for (int64_t row = 0; row < candidates_; ++row) {
      if (!candidates.passes(bounds[row])) continue;
      const auto field = [&](int64_t index) { return values[position(row, index)]; };
      const BestClass best = best_class(values, position(row, first_class()), classes_, position(0, 1));
      const float score = has_objectness_ ? field(kBoxValues) * best.value : best.value;
      if (!candidates.passes(score)) continue;
      require(
          is_probability(score),
          "the model gave class {} a score of {}, so that is no class: if it has keypoints or angles, set "
          "detect.extras in its description",
          best.id, score);
      candidates.add({edges_of(format_, unit_, {field(0), field(1), field(2), field(3)}), score, best.id, row,
                      extras_.kind == Extras::Kind::angle ? field(fields_ - 1) : 0});
    }
  }

  [[nodiscard]] std::vector<float> extra_values(Tensors outputs, int picture, int64_t row) const override {
    const OutputValues values(outputs[output_], picture);
    std::vector<float> extra;
    for (int64_t field = fields_ - extras_.values; field < fields_; ++field) {
      extra.push_back(values[position(row, field)]);
    }
    return extra;
  }

  [[nodiscard]] bool check(Tensors outputs, int picture) const override {
    const OutputValues values(outputs[output_], picture);
    const RowSample sample(candidates_, fields_,
                           [&](int64_t row, int64_t field) { return values[position(row, field)]; });
    const bool are_corners = format_ != BoxFormat::xyxy && sample.are_corners();
    if (by_row_ && fields_ == 6 && extras_.values == 0 && ends_in_class_number(sample)) {
      if (are_corners || format_ == BoxFormat::xyxy) contradict_deepstream(false);
      throw Contradiction("its rows end in a class number",
                          {"# As the whole file, for a model that takes RGB from 0 to 1:\nfamily = "
                           "\"deepstream-yolo\"\n[detect]\n"
                           R"(columns = ["cx", "cy", "w", "h", "score", "class"])"});
    }
    // A transformer's queries come in hundreds, and in no order.
    const bool is_grid = candidates_ % 100 != 0 || candidates_ > 1000;
    if (sample.are_offsets() || (is_grid && sample.rows().size() > 1 && sample.are_fractions(side_) &&
                                 unit_.x == 1 && !ends_in_far_corner(values)))
      contradict_undecoded();
    check_box_units(sample, unit_.x > 1, side_);
    if (are_corners) throw Contradiction("its boxes are corners", {"[detect]\nbox-format = \"xyxy\""});
    check_scores(sample);
    return !sample.empty();
  }

 private:
  /// The last candidate lies in the far corner, which is at (1, 1) if boxes are fractions.
  [[nodiscard]] bool ends_in_far_corner(const OutputValues& values) const {
    const auto is_near_one = [&](int field) {
      return std::abs(values[position(candidates_ - 1, field)] - 1) < 0.25F;
    };
    return is_near_one(0) && is_near_one(1);
  }

  /// The one class of a YOLOv5 may score exactly 1 everywhere.
  [[nodiscard]] static bool ends_in_class_number(const RowSample& sample) {
    return sample.all([](const Row& row) { return is_whole(row[5]); }) &&
           !sample.all([](const Row& row) { return row[5] == 1; }) &&
           (sample.are_corners() ||
            sample.over(0.5, [](const Row& row) { return !is_whole(row[4]) && row[5] != 1; }));
  }

  /// The first column that is no score shows where the keypoints or the angle begin.
  void check_scores(const RowSample& sample) const {
    const auto is_no_score = [&](int64_t field) {
      return sample.over(0.02, [&](const Row& row) { return !is_probability(row[field]); });
    };
    const int64_t end = first_class() + classes_;
    if (extras_.kind == Extras::Kind::keypoints && extras_.keypoint_values == 3 && extras_.values % 2 == 0 &&
        is_no_score(end + 2))
      throw Contradiction("its keypoints have no confidence", {keypoints_remedy(extras_.values, 2)});
    int64_t field = kBoxValues;
    while (field < end && !is_no_score(field)) ++field;
    if (field == end) return;
    if (field <= first_class() || extras_.kind == Extras::Kind::mask) contradict_logits();
    const int64_t rest = fields_ - field;
    if (rest == 1) throw Contradiction("its last value is no class score", {"[detect]\nextras = \"angle\""});
    const int each = rest % 3 == 0 && !is_no_score(field + 2) ? 3 : 2;
    if (rest % each != 0) contradict_logits();
    throw Contradiction(fmt::format("its last {} values are no class scores", rest),
                        {keypoints_remedy(rest, each)});
  }

  static std::string keypoints_remedy(int64_t values, int each) {
    return fmt::format("[detect]\nextras = \"keypoints\"\nkeypoints = {}\nkeypoint-values = {}",
                       values / each, each);
  }

  [[nodiscard]] int first_class() const { return kBoxValues + (has_objectness_ ? 1 : 0); }

  [[nodiscard]] int64_t position(int64_t row, int64_t field) const {
    return by_row_ ? row * fields_ + field : field * candidates_ + row;
  }

  /// For each candidate, a value that its score does not exceed. Goes along memory in the usual layouts.
  [[nodiscard]] std::vector<float> score_bounds(const OutputValues& values) const {
    std::vector<float> bounds(candidates_);
    for (int64_t row = 0; row < candidates_; ++row) bounds[row] = values[position(row, kBoxValues)];
    const int64_t step = position(1, 0);
    for (int id = 1; id < classes_ && !has_objectness_; ++id) {
      const int64_t start = position(0, kBoxValues + id);
      for (int64_t row = 0; row < candidates_; ++row) {
        bounds[row] = std::max(bounds[row], values[start + row * step]);
      }
    }
    return bounds;
  }

  size_t output_;
  bool by_row_;
  bool has_objectness_;
  BoxFormat format_;
  Keypoint unit_;
  int side_;
  Extras extras_;
  int64_t candidates_ = 0;
  int64_t fields_ = 0;
  int classes_ = 0;
};

}  // namespace

DecoderKind yolo_decoder() {
  return {"yolo",
          {"output", "layout", "objectness", "box-format", "box-units", "extras", "keypoints",
           "keypoint-values", "prototypes"},
          make_decoder<YoloDecoder>};
}

}  // namespace sluice
