// SimCC (Li et al., 2022), as in RTMPose: x and y are each a choice among equal bins of the model's input.

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/media/decoders/heads/keypoint_head.hpp"

namespace sluice {
namespace {

/// The output [batch,points,bins] for x or for y.
struct Axis {
  Axis(const HeadTable& table, std::string_view key, const std::string& usual_name, int pixels)
      : output(table.output(key, usual_name)) {
    const DecoderInputs& model = table.inputs.model;
    const Shape& shape = model.outputs[output].type.shape;
    if (shape.size() != 3 || shape[2] > std::numeric_limits<int>::max())
      model.misfit(output, fmt::format("[{},points,bins]", model.batch));
    points = shape[1];
    bins = static_cast<int>(shape[2]);
    split_ratio = static_cast<float>(bins) / static_cast<float>(pixels);
  }

  [[nodiscard]] BestClass best_bin(Tensors outputs, int picture, int64_t point) const {
    return best_class(OutputValues(outputs[output], picture), point * bins, bins);
  }

  [[nodiscard]] float position_of(int bin) const {
    return static_cast<float>(bin) / split_ratio + kPixelMiddle;
  }

  size_t output;
  int64_t points = 0;
  int bins = 0;
  float split_ratio = 0;  ///< bins to a pixel
};

class SimccHead final : public KeypointHead {
 public:
  explicit SimccHead(const HeadTable& table)
      : KeypointHead(table, {"x", "y"}),
        x_(table, "x", "simcc_x", table.inputs.model.width),
        y_(table, "y", "simcc_y", table.inputs.model.height) {
    const DecoderInputs& model = table.inputs.model;
    // Both axes are split alike, so this finds outputs that are swapped, or meant for another size.
    const float bins = x_.split_ratio * static_cast<float>(model.height);
    if (y_.points != x_.points || std::abs(static_cast<float>(y_.bins) - bins) > 2)
      model.misfit(y_.output, fmt::format("[{},{},{:.0f}]", model.batch, x_.points, bins));
    choose_among(table, x_.points);
  }

 private:
  [[nodiscard]] std::optional<std::vector<Keypoint>> locate(Tensors outputs, int picture) const override {
    std::vector<Keypoint> points;
    for (int index = 0; index < count(); ++index) {
      const BestClass x = x_.best_bin(outputs, picture, index);
      const BestClass y = y_.best_bin(outputs, picture, index);
      if (!std::isfinite(x.value) || !std::isfinite(y.value)) return std::nullopt;
      points.push_back(
          {x_.position_of(x.id), y_.position_of(y.id), std::clamp(std::min(x.value, y.value), 0.0F, 1.0F)});
    }
    return points;
  }

  Axis x_;
  Axis y_;
};

}  // namespace

std::unique_ptr<const Head> simcc_head(const HeadTable& table) { return std::make_unique<SimccHead>(table); }

}  // namespace sluice
