// A head that decodes its own boxes: one output of boxes and one of class scores, row for row.

#include <algorithm>
#include <cmath>

#include "core/media/decoders/decoder.hpp"
#include "core/media/decoders/value_checks.hpp"

namespace sluice {
namespace {

enum class Activation : uint8_t { none, sigmoid, softmax };
enum class Background : uint8_t { none, first, last };

class BoxesDecoder final : public Decoder {
 public:
  BoxesDecoder(Description& description, const DecoderInputs& model)
      : format_(read_box_format(description, BoxFormat::xyxy)),
        activation_(
            description.choice("detect.activation", {"none", "sigmoid", "softmax"}, Activation::none)),
        background_(description.choice("detect.background", {"none", "first", "last"}, Background::none)),
        unit_(read_box_unit(description, model, true)),
        side_(std::max(model.width, model.height)) {
    boxes_ = model.output(description.text("detect.boxes", "boxes"));
    scores_ = model.output(description.text("detect.scores", "scores"));

    const Shape& boxes = model.outputs[boxes_].type.shape;
    if (boxes.size() != 3 || boxes[0] != model.batch || boxes[2] != 4) {
      model.misfit(boxes_, fmt::format("[{},boxes,4]", model.batch));
    }
    Shape scores = model.outputs[scores_].type.shape;
    if (scores.size() == 2) scores.push_back(1);
    const int backgrounds = background_ == Background::none ? 0 : 1;
    if (scores.size() != 3 || scores[0] != model.batch || scores[1] != boxes[1] || scores[2] <= backgrounds) {
      model.misfit(scores_, fmt::format("[{},{},classes{}]", model.batch,
                                        boxes[1] == kDynamic ? "boxes" : std::to_string(boxes[1]),
                                        backgrounds == 0 ? "" : "+1"));
    }
    columns_ = static_cast<int>(scores[2]);
    classes_ = columns_ - backgrounds;
  }

  [[nodiscard]] int classes() const override { return classes_; }
  [[nodiscard]] bool has_leading_background() const override { return background_ == Background::first; }

  void find(Tensors outputs, int picture, Candidates& candidates) const override {
    const OutputValues boxes(outputs[boxes_], picture);
    const OutputValues scores(outputs[scores_], picture);
    const int64_t rows = outputs[boxes_].shape()[1];
    require(outputs[scores_].shape()[1] == rows, "the model gave {} boxes but {} rows of scores", rows,
            outputs[scores_].shape()[1]);
    // The logit at which a sigmoid, or a softmax over two, reaches the threshold; less a rounding margin.
    const float least_logit = std::log(std::min(candidates.threshold(), 0.99F)) -
                              std::log1p(-std::min(candidates.threshold(), 0.99F)) - 1e-3F;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t offset = row * columns_;
      const BestClass best = best_class(scores, offset + (has_leading_background() ? 1 : 0), classes_);
      const float margin = best.value - background_logit(scores, offset);
      if (!candidates.check(margin) || (activation_ != Activation::none && margin < least_logit)) continue;
      const float score = activate(best.value, scores, offset);
      if (candidates.passes(score)) candidates.add({edges(boxes, 4 * row), score, best.id, row});
    }
  }

  [[nodiscard]] bool check(Tensors outputs, int picture) const override {
    const OutputValues boxes(outputs[boxes_], picture);
    const OutputValues scores(outputs[scores_], picture);
    const int64_t rows = std::min(outputs[boxes_].shape()[1], outputs[scores_].shape()[1]);
    // A box, the best score but for the last, and the last.
    const RowSample sample(rows, 6, [&](int64_t row, int64_t column) {
      if (column < 4) return boxes[4 * row + column];
      return column == 4 ? best_class(scores, row * columns_, std::max(columns_ - 1, 1)).value
                         : scores[(row + 1) * columns_ - 1];
    });
    if (sample.are_offsets()) contradict_undecoded();
    check_box_units(sample, unit_.x > 1, side_);
    if (format_ != BoxFormat::xyxy && sample.are_corners())
      throw Contradiction("its boxes are corners", {"[detect]\nbox-format = \"xyxy\""});
    if (format_ == BoxFormat::xyxy && sample.are_sizes()) {
      throw Contradiction(
          "its boxes are not corners",
          {"# For a centre and a size, as most such models give:\n[detect]\nbox-format = \"cxcywh\"",
           "# For the top left corner and a size:\n[detect]\nbox-format = \"xywh\""});
    }
    check_scores(sample);
    return !sample.empty();
  }

 private:
  /// Most rows hold no object. Under a softmax their "no object" logit leads; under sigmoids all are
  /// negative.
  void check_scores(const RowSample& sample) const {
    using Row = RowSample::Row;
    const bool ends_in_no_object =
        sample.over(0.75, [](const Row& row) { return row[5] > std::max(row[4], 1.05F); });
    if (ends_in_no_object && columns_ > 2 && background_ == Background::none &&
        activation_ != Activation::softmax) {
      throw Contradiction(
          "its scores are logits whose last class is \"no object\"",
          {"# As the whole file, for a DETR with the outputs logits and pred_boxes:\nfamily = \"detr\"",
           "# For any other:\n[detect]\nactivation = \"softmax\"\nbackground = \"last\""});
    }
    const auto is_negative = [](const Row& row) { return std::max(row[4], row[5]) < -0.05F; };
    if (activation_ == Activation::none && sample.over(0.5, is_negative))
      throw Contradiction("its scores are logits", {"[detect]\nactivation = \"sigmoid\""});
    if (activation_ == Activation::softmax && background_ == Background::last &&
        sample.over(0.75, [&](const Row& row) { return is_negative(row) && row[5] < row[4]; })) {
      throw Contradiction("its last class is not \"no object\", so each class has a sigmoid",
                          {"# As the whole file, for an RT-DETR or D-FINE with the outputs logits and "
                           "pred_boxes:\nfamily = \"rt-detr\"",
                           "# For any other, such as Deformable DETR:\n[detect]\nactivation = "
                           "\"sigmoid\"\nbackground = \"none\"\nthreshold = 0.5"});
    }
  }

  /// A logit that a class must beat to score over a half.
  [[nodiscard]] float background_logit(const OutputValues& scores, int64_t offset) const {
    if (activation_ != Activation::softmax) return 0;
    if (background_ == Background::none) return -1e30F;
    return scores[offset + (has_leading_background() ? 0 : classes_)];
  }

  [[nodiscard]] float activate(float value, const OutputValues& scores, int64_t offset) const {
    if (activation_ == Activation::none) return value;
    if (activation_ == Activation::sigmoid) return sigmoid(value);
    float sum = 0;
    for (int c = 0; c < columns_; ++c) sum += std::exp(scores[offset + c] - value);
    return 1 / sum;
  }

  [[nodiscard]] Edges edges(const OutputValues& boxes, int64_t offset) const {
    return edges_of(format_, unit_, {boxes[offset], boxes[offset + 1], boxes[offset + 2], boxes[offset + 3]});
  }

  BoxFormat format_;
  Activation activation_;
  Background background_;
  Keypoint unit_;
  int side_;
  size_t boxes_ = 0;
  size_t scores_ = 0;
  int columns_ = 0;
  int classes_ = 0;
};

}  // namespace

DecoderKind boxes_decoder() {
  return {"boxes",
          {"boxes", "scores", "box-format", "box-units", "activation", "background"},
          make_decoder<BoxesDecoder>};
}

}  // namespace sluice
