// The heads of YOLOv5, YOLOv8 and their kin: for each candidate a box by its centre and size, perhaps an
// objectness, class scores, and then keypoints, mask weights or an angle.

#include "core/media/decoders/decoder.hpp"

namespace sluice {
namespace {

constexpr int kBoxValues = 4;
/// 1, and room for the rounding of a quantised output.
constexpr float kHighestScore = 1.05F;

class YoloDecoder final : public Decoder {
 public:
  YoloDecoder(Description& description, const DecoderInputs& model)
      : output_(model.output(description.text("detect.output", model.outputs.at(0).name))),
        by_row_(description.choice("detect.layout", {"by-column", "by-row"}, size_t{0}) == 1),
        has_objectness_(description.choice("detect.objectness", {"none", "first"}, size_t{0}) == 1),
        unit_(read_box_unit(description, model, false)),
        extras_(read_extras(description, model)) {
    const Shape& shape = model.outputs[output_].type.shape;
    const int others = first_class() + extras_.values;
    if (shape.size() != 3 || !is_static(shape) || shape[0] != model.batch || element_count(shape) == 0 ||
        shape[by_row_ ? 2 : 1] <= others) {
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
    // The last candidate lies in the far corner.
    const auto is_near_one = [&](int field) {
      return std::abs(values[position(candidates_ - 1, field)] - 1) < 0.25F;
    };
    require(unit_.x > 1 || !is_near_one(0) || !is_near_one(1),
            "the model's boxes are not in pixels: set detect.box-units = \"fraction\" in its description");
    const std::vector<float> bounds = score_bounds(values);
    for (int64_t row = 0; row < candidates_; ++row) {
      if (!candidates.passes(bounds[row])) continue;
      const auto field = [&](int64_t index) { return values[position(row, index)]; };
      const BestClass best = best_class(values, position(row, first_class()), classes_, position(0, 1));
      const float score = has_objectness_ ? field(kBoxValues) * best.value : best.value;
      if (!candidates.passes(score)) continue;
      require(
          score <= kHighestScore,
          "the model gave class {} a score of {}, so that is no class: if it has keypoints or angles, set "
          "detect.extras in its description",
          best.id, score);
      candidates.add(
          {Edges::around(field(0) * unit_.x, field(1) * unit_.y, field(2) * unit_.x, field(3) * unit_.y),
           score, best.id, row, extras_.kind == Extras::Kind::angle ? field(fields_ - 1) : 0});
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

 private:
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
  Keypoint unit_;
  Extras extras_;
  int64_t candidates_ = 0;
  int64_t fields_ = 0;
  int classes_ = 0;
};

}  // namespace

DecoderKind yolo_decoder() {
  static constexpr std::array<std::string_view, 8> kKeys{
      "output", "layout", "objectness", "box-units", "extras", "keypoints", "keypoint-values", "prototypes"};
  return {"yolo", kKeys, make_decoder<YoloDecoder>};
}

}  // namespace sluice
