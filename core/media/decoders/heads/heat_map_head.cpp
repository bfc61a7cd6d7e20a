// Keypoints at the peaks of heat maps.

#include <algorithm>
#include <cmath>

#include "core/media/decoders/heads/heat_maps.hpp"
#include "core/media/decoders/heads/keypoint_head.hpp"

namespace sluice {
namespace {

enum class Refinement : uint8_t { none, quarter, dark };

class HeatMapHead final : public KeypointHead {
 public:
  explicit HeatMapHead(const HeadTable& table)
      : KeypointHead(table, {"output", "layout", "activation", "align", "refinement", "offsets"}),
        maps_(table, table.output()),
        are_logits_(table.has_logits()) {
    choose_among(table, maps_.count());
    Description& description = table.inputs.description;
    const PlaneSize& size = maps_.size();
    const int less = description.flag(table.key("align"), "origin", "corners") ? 1 : 0;
    stride_ = {static_cast<float>(size.input_width - less) / static_cast<float>(size.columns - less),
               static_cast<float>(size.input_height - less) / static_cast<float>(size.rows - less)};
    if (table.has("offsets")) read_offsets(table);
    refinement_ = description.choice(table.key("refinement"), {"none", "quarter", "dark"},
                                     offsets_ ? Refinement::none : Refinement::quarter);
    if (offsets_ && refinement_ != Refinement::none)
      description.refuse(table.key("refinement"), "must be \"none\" with offsets, which do the same");
    if (are_logits_ && refinement_ == Refinement::dark)
      description.refuse(table.key("refinement"), "cannot be \"dark\" for logits, which are no Gaussians");
  }

 private:
  void read_offsets(const HeadTable& table) {
    const size_t output = table.output("offsets", "");
    offsets_.emplace(table, output);
    const PlaneSize& size = maps_.size();
    if (offsets_->count() != 2 * maps_.count() || offsets_->size().columns != size.columns ||
        offsets_->size().rows != size.rows) {
      table.inputs.model.misfit(output, fmt::format("{} planes of {} rows and {} columns", 2 * maps_.count(),
                                                    size.rows, size.columns));
    }
  }

  [[nodiscard]] std::optional<std::vector<Keypoint>> locate(Tensors outputs, int picture) const override {
    std::vector<Keypoint> points;
    for (int index = 0; index < count(); ++index) {
      const HeatMap map = maps_.map(outputs, picture, index);
      const std::optional<HeatMap::Cell> peak = map.peak();
      if (!peak) return std::nullopt;
      HeatMap::Shift shift;
      if (refinement_ == Refinement::quarter) shift = map.quarter_shift(*peak);
      if (refinement_ == Refinement::dark) shift = map.dark_shift(*peak);
      Keypoint point{(static_cast<float>(peak->column) + shift.x) * stride_.x + kPixelMiddle,
                     (static_cast<float>(peak->row) + shift.y) * stride_.y + kPixelMiddle,
                     are_logits_ ? sigmoid(map.at(*peak)) : std::clamp(map.at(*peak), 0.0F, 1.0F)};
      if (offsets_) {
        point.y += offsets_->map(outputs, picture, index).at(*peak);
        point.x += offsets_->map(outputs, picture, maps_.count() + index).at(*peak);
        if (!std::isfinite(point.x + point.y)) return std::nullopt;
      }
      points.push_back(point);
    }
    return points;
  }

  HeatMaps maps_;
  bool are_logits_;
  Keypoint stride_;                  ///< the pixels of the model's input from one cell to the next
  std::optional<HeatMaps> offsets_;  ///< in those pixels: every point's y, then every point's x
  Refinement refinement_ = Refinement::none;
};

}  // namespace

std::unique_ptr<const Head> heat_map_head(const HeadTable& table) {
  return std::make_unique<HeatMapHead>(table);
}

}  // namespace sluice
