// Keypoints that a model gives as coordinates.

#include <algorithm>
#include <cmath>
#include <span>

#include "core/media/decoders/heads/heat_maps.hpp"
#include "core/media/decoders/heads/keypoint_head.hpp"
#include "core/media/decoders/keypoint_fields.hpp"
#include "core/media/decoders/value_checks.hpp"

namespace sluice {
namespace {

class LandmarkHead final : public KeypointHead {
 public:
  explicit LandmarkHead(const HeadTable& table)
      : KeypointHead(table, {"output", "units", "keypoint-values", "keypoint-fields", "z-scale",
                             "confidences", "activation", "heat-maps", "layout"}),
        output_(table.output()),
        fields_(table.inputs.description, table.path, 2),
        in_pixels_(table.inputs.description.flag(table.key("units"), "fraction", "pixels")),
        remedy_(fmt::format("{}\nunits = \"pixels\"", table.heading())) {
    const DecoderInputs& model = table.inputs.model;
    if (!in_pixels_) unit_ = {static_cast<float>(model.width), static_cast<float>(model.height)};
    const Shape sizes = table.sizes_of(output_);
    const int each = fields_.size();
    if (sizes.empty() || sizes.back() % each != 0 || (sizes.size() > 1 && sizes.back() != each))
      model.misfit(output_, fmt::format("[{},points,{}]", model.batch, each));
    const int64_t points = element_count(sizes) / each;
    choose_among(table, points);
    if (table.has("confidences")) {
      confidences_ = table.output("confidences", "");
      if (element_count(table.sizes_of(*confidences_)) != points)
        model.misfit(*confidences_, fmt::format("[{},{}]", model.batch, points));
      are_logits_ = table.has_logits();
    } else if (table.inputs.description.states(table.key("activation"))) {
      table.inputs.description.refuse(table.key("activation"),
                                      R"(is for `confidences`; in keypoint-fields, "visibility" is a logit)");
    }
    if (table.has("heat-maps")) {
      const size_t output = table.output("heat-maps", "");
      heat_maps_.emplace(table, output);
      if (heat_maps_->count() != points) model.misfit(output, fmt::format("{} heat maps", points));
    }
  }

  /// Pixels that are taken for fractions would all land far outside the picture.
  [[nodiscard]] bool check(Tensors outputs, int picture) const override {
    constexpr float kFarOutside = 4;
    if (in_pixels_) return true;
    const std::vector<Keypoint> points = fields_.read(outputs[output_].row(picture).to_floats());
    const auto is_far = [](const Keypoint& point) {
      return std::isfinite(point.x + point.y) && std::min(point.x, point.y) > kFarOutside;
    };
    if (2 * std::ranges::count_if(points, is_far) > std::ssize(points))
      throw Contradiction("its keypoints are in pixels", {remedy_});
    return true;
  }

 private:
  [[nodiscard]] std::optional<std::vector<Keypoint>> locate(Tensors outputs, int picture) const override {
    std::vector<float> values = outputs[output_].row(picture).to_floats();
    values.resize(static_cast<size_t>(count()) * static_cast<size_t>(fields_.size()));
    if (!all_finite(values)) return std::nullopt;
    std::vector<Keypoint> points = fields_.read(values, unit_);
    for (int index = 0; Keypoint & point : points) {
      if (confidences_) {
        const float value = OutputValues(outputs[*confidences_], picture)[index];
        if (!std::isfinite(value)) return std::nullopt;
        point.confidence = std::min(point.confidence, are_logits_ ? sigmoid(value) : value);
      }
      if (heat_maps_ && !heat_maps_->map(outputs, picture, index).attract(point)) return std::nullopt;
      ++index;
    }
    return points;
  }

  size_t output_;
  KeypointFields fields_;
  bool in_pixels_;
  std::string remedy_;
  Keypoint unit_{1, 1};
  std::optional<size_t> confidences_;
  bool are_logits_ = false;
  std::optional<HeatMaps> heat_maps_;
};

}  // namespace

std::unique_ptr<const Head> landmark_head(const HeadTable& table) {
  return std::make_unique<LandmarkHead>(table);
}

}  // namespace sluice
