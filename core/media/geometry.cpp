#include "core/media/geometry.hpp"

#include <algorithm>
#include <cmath>

#include "core/media/sample.hpp"

namespace sluice {
namespace {

Rect clipped(const Rect& region, const Frame& frame) {
  const auto inside = [](int64_t position, int size) {
    return static_cast<int>(std::clamp<int64_t>(position, 0, size));
  };
  const int x = inside(region.x, frame.width);
  const int y = inside(region.y, frame.height);
  return {x, y, std::max(inside(int64_t{region.x} + region.width, frame.width) - x, 0),
          std::max(inside(int64_t{region.y} + region.height, frame.height) - y, 0)};
}

/// Models padded at the top left (YOLOX, YuNet) are trained with sizes rounded down; others, to nearest.
int whole_pixels(double size, Resize resize) {
  constexpr double kLargest = 1 << 30;
  const double bias = resize == Resize::letterbox_top_left ? 1e-3 : 0.5;
  return static_cast<int>(std::clamp(size + bias, 1.0, kLargest));
}

}  // namespace

Sampling fit_region(const Frame& frame, Rect region, Resize resize, int width, int height) {
  const Rect source = clipped(region, frame);
  if (resize == Resize::stretch || source.width == 0 || source.height == 0) {
    return {frame, source, {0, 0, width, height}};
  }
  double shown_width = source.width * (std::isnormal(frame.pixel_aspect) ? double{frame.pixel_aspect} : 1);
  double shown_height = source.height;
  if (turn_of(frame.orientation).swap_axes) std::swap(shown_width, shown_height);

  const double across = width / shown_width;
  const double down = height / shown_height;
  const double scale = resize == Resize::crop ? std::max(across, down) : std::min(across, down);
  Rect target{0, 0, whole_pixels(shown_width * scale, resize), whole_pixels(shown_height * scale, resize)};
  if (resize != Resize::letterbox_top_left) {
    target.x = (width - target.width) / 2;
    target.y = (height - target.height) / 2;
  }
  return {frame, source, target};
}

Keypoint to_stored(const Keypoint& point, const Sampling& sampling) {
  const PictureMap map = picture_map(sampling);
  return {map.x.to_stored(map.swap_axes ? point.y : point.x),
          map.y.to_stored(map.swap_axes ? point.x : point.y), point.confidence};
}

Box to_stored(const Edges& edges, const Sampling& sampling) {
  const Keypoint a = to_stored(Keypoint{edges.left, edges.top}, sampling);
  const Keypoint b = to_stored(Keypoint{edges.right, edges.bottom}, sampling);
  return {std::min(a.x, b.x), std::min(a.y, b.y), std::abs(a.x - b.x), std::abs(a.y - b.y)};
}

}  // namespace sluice
