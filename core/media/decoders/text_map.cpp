// Text detectors of the DBNet kind give each pixel its probability of lying in the core of a line.

#include <numbers>

#include "core/media/decoders/blobs.hpp"
#include "core/media/decoders/decoder.hpp"
#include "core/media/decoders/value_checks.hpp"
#include "core/media/results/reading_order.hpp"
#include "core/media/results/transform.hpp"

namespace sluice {
namespace {

class TextMapDecoder final : public Decoder {
 public:
  TextMapDecoder(Description& description, const DecoderInputs& model)
      : output_(model.output(description.text("detect.output", model.outputs.at(0).name))),
        pixel_threshold_(static_cast<float>(description.number("detect.pixel-threshold", 0.3, 0, 1))),
        unclip_ratio_(static_cast<float>(description.number("detect.unclip-ratio", 1.6, 0, 10))) {
    Shape shape = model.outputs[output_].type.shape;
    if (shape.size() == 4 && (shape[1] == 1 || shape[3] == 1))
      shape.erase(shape.begin() + (shape[1] == 1 ? 1 : 3));
    if (shape != Shape{model.batch, model.height, model.width})
      model.misfit(output_, fmt::format("[{},1,{},{}]", model.batch, model.height, model.width));
    description.suggest("detect.suppression", "none", "Sluice");
    description.suggest("detect.labels", Description::Texts{"text"}, "Sluice");
  }

  [[nodiscard]] int classes() const override { return 1; }
  [[nodiscard]] bool finds_lines() const override { return true; }
  [[nodiscard]] bool rotates() const override { return true; }

  [[nodiscard]] bool check(Tensors outputs, int picture) const override {
    for (const float value : outputs[output_].row(picture).to_floats()) {
      if (std::isfinite(value) && !is_probability(value))
        throw Contradiction(fmt::format("it gave {} as a probability", value), {});
    }
    return true;
  }

  void find(Tensors outputs, int picture, Candidates& candidates) const override {
    constexpr float kLeastHeight = 3;
    const Tensor map = outputs[output_].row(picture).cast(Element::f32);
    const Shape& shape = map.shape();
    const int64_t columns = shape.back() == 1 ? shape[shape.size() - 2] : shape.back();
    const ScorePlane plane{map.as<const float>(), static_cast<int>(columns),
                           static_cast<int>(map.count() / columns)};
    if (!candidates.check(all_finite(plane.scores) ? 0 : NAN)) return;
    for (const std::vector<Position>& hull : blob_hulls(plane, pixel_threshold_)) {
      RotatedBox line = least_rectangle(hull);
      if (line.h < kLeastHeight) continue;
      const float score = std::min(mean_within(plane, line), 1.0F);
      if (!candidates.passes(score)) continue;
      // The model was trained on lines that were shrunk on each side in proportion to area over perimeter.
      const float growth = unclip_ratio_ * line.w * line.h / (line.w + line.h);
      const auto radians = static_cast<float>(reading_direction(line.degrees * std::numbers::pi / 180));
      line = {line.centre_x, line.centre_y, line.w + growth, line.h + growth,
              radians * 180 / std::numbers::pi_v<float>};
      const std::array corners = corners_of(line);
      candidates.add({.edges = Edges::around(line.centre_x, line.centre_y, line.w, line.h),
                      .score = score,
                      .radians = radians},
                     {corners.begin(), corners.end()});
    }
  }

 private:
  size_t output_;
  float pixel_threshold_;
  float unclip_ratio_;
};

}  // namespace

DecoderKind text_map_decoder() {
  return {"text-map",
          {"output", "pixel-threshold", "unclip-ratio"},
          [](Description& description, const DecoderInputs& model) {
            return std::make_unique<TextMapDecoder>(description, model);
          }};
}

}  // namespace sluice
