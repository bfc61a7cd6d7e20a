#include "core/media/video/alpha.hpp"

#include "core/frame/sample.hpp"
#include "core/media/results/geometry.hpp"

namespace sluice {
namespace {

void paint(const Mask& mask, const AlphaPlane& plane) {
  const Rect area = rounded(mask.area);
  const AxisMap across{0, mask.columns, area.x, area.width};
  const AxisMap down{0, mask.rows, area.y, area.height};
  const Interval columns = across.covered({0, plane.width});
  const Interval rows = down.covered({0, plane.height});
  std::vector<Taps> taps;
  for (int64_t x = columns.begin; x < columns.end; ++x) taps.push_back(across.taps(x));
  std::vector<float> line(static_cast<size_t>(mask.columns));
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    const Taps between = down.taps(y);
    const uint8_t* above = mask.cells->data() + ptrdiff_t{between.first} * mask.columns;
    const uint8_t* below = mask.cells->data() + ptrdiff_t{between.second} * mask.columns;
    for (size_t i = 0; i < line.size(); ++i)
      line[i] = above[i] + (below[i] - above[i]) * between.weight + 0.5F;
    uint8_t* sample = plane.data + y * plane.row_stride + columns.begin * plane.pixel_stride;
    for (const auto& [first, second, weight] : taps) {
      *sample = std::max(*sample, static_cast<uint8_t>(line[first] + (line[second] - line[first]) * weight));
      sample += plane.pixel_stride;
    }
  }
}

}  // namespace

void paint_alpha(std::span<const Mask> masks, const AlphaPlane& plane) {
  for (int y = 0; y < plane.height; ++y) {
    uint8_t* row = plane.data + y * plane.row_stride;
    for (ptrdiff_t x = 0; x < plane.width; ++x) row[x * plane.pixel_stride] = 0;
  }
  for (const Mask& mask : masks) paint(mask, plane);
}

}  // namespace sluice
