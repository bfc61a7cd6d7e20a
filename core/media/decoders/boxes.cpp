// A head that decodes its own boxes: one output of boxes and one of class scores, row for row.

#include <algorithm>
#include <cmath>

#include "core/media/decoders/decoder.hpp"

namespace sluice {
namespace {

enum class BoxFormat : uint8_t { xyxy, xywh, cxcywh };
enum class Activation : uint8_t { none, sigmoid, softmax };
enum class Background : uint8_t { none, first, last };

class BoxesDecoder final : public Decoder {
 public:
  BoxesDecoder(Description& description, const DecoderInputs& model)
      : format_(description.choice("detect.box-format", {"xyxy", "xywh", "cxcywh"}, BoxFormat::xyxy)),
        activation_(
            description.choice("detect.activation", {"none", "sigmoid", "softmax"}, Activation::none)),
        background_(description.choice("detect.background", {"none", "first", "last"}, Background::none)),
        unit_(read_box_unit(description, model, true)) {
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
      const float lead = best.value - rival(scores, offset);
      if (!candidates.check(lead) || (activation_ != Activation::none && lead < least_logit)) continue;
      const float score = activate(best.value, scores, offset);
      if (candidates.passes(score)) candidates.add({edges(boxes, 4 * row), score, best.id, row});
    }
  }

 private:
  /// A logit that a class must beat to score over a half.
  [[nodiscard]] float rival(const OutputValues& scores, int64_t offset) const {
    if (activation_ != Activation::softmax) return 0;
    if (background_ == Background::none) return -1e30F;
    return scores[offset + (has_leading_background() ? 0 : classes_)];
  }

  [[nodiscard]] float activate(float value, const OutputValues& scores, int64_t offset) const {
    if (activation_ == Activation::none) return value;
    if (activation_ == Activation::sigmoid) return 1 / (1 + std::exp(-value));
    float sum = 0;
    for (int c = 0; c < columns_; ++c) sum += std::exp(scores[offset + c] - value);
    return 1 / sum;
  }

  [[nodiscard]] Edges edges(const OutputValues& boxes, int64_t offset) const {
    const float a = boxes[offset] * unit_.x;
    const float b = boxes[offset + 1] * unit_.y;
    const float c = boxes[offset + 2] * unit_.x;
    const float d = boxes[offset + 3] * unit_.y;
    if (format_ == BoxFormat::cxcywh) return Edges::around(a, b, c, d);
    return format_ == BoxFormat::xywh ? Edges{a, b, a + c, b + d} : Edges{a, b, c, d};
  }

  BoxFormat format_;
  Activation activation_;
  Background background_;
  Keypoint unit_;
  size_t boxes_ = 0;
  size_t scores_ = 0;
  int columns_ = 0;
  int classes_ = 0;
};

}  // namespace

DecoderKind boxes_decoder() {
  static constexpr std::array<std::string_view, 6> kKeys{"boxes",     "scores",     "box-format",
                                                         "box-units", "activation", "background"};
  return {"boxes", kKeys, make_decoder<BoxesDecoder>};
}

}  // namespace sluice
