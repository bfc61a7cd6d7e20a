#include "core/media/results/geometry.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/frame/sample.hpp"
#include "core/media/results/transform.hpp"

namespace sluice {
namespace {

int whole_pixels(double size, bool round_down) {
  constexpr double kLargest = 1 << 30;
  constexpr double kNudge = 1 + 1e-7;  // a whole size must stay whole despite rounding errors
  return static_cast<int>(std::clamp(round_down ? size * kNudge : size + 0.5, 1.0, kLargest));
}

/// Where a picture of `size` starts if its middle `kept` pixels are to start at 0.
int crop_start(int size, int kept, CropRounding rounding) {
  const int margin = size - kept;
  const bool round_up = rounding == CropRounding::torchvision && margin % 4 == 3;
  return -(margin / 2 + (round_up ? 1 : 0));
}

double pixel_aspect_of(const Frame& frame) {
  return std::isnormal(frame.pixel_aspect) ? frame.pixel_aspect : 1;
}

/// Lays `length` stored pixels around `centre` on `input` pixels of the model. The source is the whole pixels
/// that they touch in a frame of that `size`, so the target may reach a little past the input.
AxisMap fit_span(double centre, double length, int size, int input, bool reversed) {
  const double begin = centre - length / 2;
  const auto stored = [&](double position) {
    return static_cast<int>(std::clamp(position, 0.0, 1.0 * size));
  };
  const int first = stored(std::floor(begin));
  const int last = stored(std::ceil(begin + length));
  if (first == last) return {};
  const auto in_model = [&](int position) {
    const double share = (position - begin) / length;
    return static_cast<int>(std::lround((reversed ? 1 - share : share) * input));
  };
  const int target = in_model(reversed ? last : first);
  return {first, last - first, target, std::max(in_model(reversed ? first : last) - target, 1), reversed};
}

/// The stored pixels to one of the model's.
float scale_of(const AxisMap& axis) {
  return static_cast<float>(axis.source_size) / static_cast<float>(std::max(axis.target_size, 1));
}

}  // namespace

Rect clipped(const Rect& region, const Frame& frame) {
  const auto inside = [](int64_t position, int size) {
    return static_cast<int>(std::clamp<int64_t>(position, 0, size));
  };
  const int x = inside(region.x, frame.width);
  const int y = inside(region.y, frame.height);
  return {x, y, std::max(inside(int64_t{region.x} + region.width, frame.width) - x, 0),
          std::max(inside(int64_t{region.y} + region.height, frame.height) - y, 0)};
}

Rect rounded(const Box& box) {
  constexpr float kFar = 1 << 24;  // past any frame, and far from overflow
  const auto edge = [](float position) {
    return static_cast<int>(std::lround(std::fmin(std::fmax(position, -kFar), kFar)));
  };
  return {edge(box.x), edge(box.y), edge(box.x + box.w) - edge(box.x), edge(box.y + box.h) - edge(box.y)};
}

Sampling fit_region(const Frame& frame, Rect region, Resize resize, int width, int height, double crop_share,
                    CropRounding rounding) {
  const Rect source = clipped(region, frame);
  if (resize == Resize::stretch || source.width == 0 || source.height == 0) {
    return {frame, source, {0, 0, width, height}};
  }
  double shown_width = source.width * pixel_aspect_of(frame);
  double shown_height = source.height;
  if (turn_of(frame.orientation).swap_axes) std::swap(shown_width, shown_height);

  if (resize == Resize::crop || resize == Resize::stretch_and_crop) {
    // The whole picture is resized to whole pixels, and then cropped.
    const bool round_down = rounding != CropRounding::nearest;
    double wide = width / crop_share;
    double high = height / crop_share;
    if (round_down) {
      wide = whole_pixels(wide, true);
      high = whole_pixels(high, true);
    }
    if (resize == Resize::crop) {
      const double scale = std::max(wide / shown_width, high / shown_height);
      wide = shown_width * scale;
      high = shown_height * scale;
    }
    Rect target{0, 0, whole_pixels(wide, round_down), whole_pixels(high, round_down)};
    target.x = crop_start(target.width, width, rounding);
    target.y = crop_start(target.height, height, rounding);
    return {frame, source, target};
  }
  const double down = height / shown_height;
  if (resize == Resize::fit_height)
    return {
        frame, source, {0, 0, std::min(whole_pixels(std::ceil(shown_width * down), false), width), height}};
  const double scale = std::min(width / shown_width, down);
  // Models padded at the top left (YOLOX, YuNet) are trained with sizes rounded down; others, to nearest.
  const bool round_down = resize == Resize::letterbox_top_left;
  Rect target{0, 0, whole_pixels(shown_width * scale, round_down),
              whole_pixels(shown_height * scale, round_down)};
  if (resize != Resize::letterbox_top_left) {
    target.x = (width - target.width) / 2;
    target.y = (height - target.height) / 2;
  }
  return {frame, source, target};
}

Sampling fit_around(const Frame& frame, const Box& box, double scale, Resize resize, int width, int height) {
  const Turn turn = turn_of(frame.orientation);
  // Until the end, the model's input is taken to lie as the frame is stored.
  if (turn.swap_axes) std::swap(width, height);
  double across = std::max(box.w * scale, 1.0);
  double down = std::max(box.h * scale, 1.0);
  if (resize != Resize::stretch) {
    const double proportions = width / pixel_aspect_of(frame) / height;
    across = std::max(across, down * proportions);
    down = across / proportions;
  }
  const AxisMap x = fit_span(box.x + box.w / 2, across, frame.width, width, turn.reverse_x);
  const AxisMap y = fit_span(box.y + box.h / 2, down, frame.height, height, turn.reverse_y);
  const AxisMap& columns = turn.swap_axes ? y : x;
  const AxisMap& rows = turn.swap_axes ? x : y;
  return {frame,
          {x.source_begin, y.source_begin, x.source_size, y.source_size},
          {columns.target_begin, rows.target_begin, columns.target_size, rows.target_size}};
}

Keypoint to_stored(const Keypoint& point, const Sampling& sampling) {
  const PictureMap map = picture_map(sampling);
  Keypoint stored = point;
  stored.x = map.x.to_stored(map.swap_axes ? point.y : point.x);
  stored.y = map.y.to_stored(map.swap_axes ? point.x : point.y);
  if (stored.z) *stored.z *= scale_of(map.swap_axes ? map.y : map.x);
  return stored;
}

Box to_stored(const Edges& edges, const Sampling& sampling) {
  const Keypoint a = to_stored(Keypoint{edges.left, edges.top}, sampling);
  const Keypoint b = to_stored(Keypoint{edges.right, edges.bottom}, sampling);
  return {std::min(a.x, b.x), std::min(a.y, b.y), std::abs(a.x - b.x), std::abs(a.y - b.y)};
}

RotatedBox to_stored(const Edges& edges, float radians, const Sampling& sampling) {
  const PictureMap map = picture_map(sampling);
  const auto scale = [](const AxisMap& axis) { return axis.reversed ? -scale_of(axis) : scale_of(axis); };
  const auto place = [&](const AxisMap& axis, float coordinate) {
    const auto begin = static_cast<float>(axis.target_begin);
    return axis.to_stored(begin) + (coordinate - begin) * scale(axis);
  };
  Keypoint centre{std::midpoint(edges.left, edges.right), std::midpoint(edges.top, edges.bottom)};
  Keypoint along{std::cos(radians), std::sin(radians)};
  if (map.swap_axes) {
    std::swap(centre.x, centre.y);
    std::swap(along.x, along.y);
  }
  along = {along.x * scale(map.x), along.y * scale(map.y)};
  const float growth = std::hypot(along.x, along.y);
  // Half a turn gives the same box, so the angle is kept from -90 to 90 degrees.
  const float degrees =
      std::remainder(std::atan2(along.y, along.x) * 180 / std::numbers::pi_v<float>, 180.0F);
  return {place(map.x, centre.x), place(map.y, centre.y), (edges.right - edges.left) * growth,
          (edges.bottom - edges.top) * std::abs(scale(map.x) * scale(map.y)) / growth, degrees};
}

Box bounds_within(const RotatedBox& box, const Rect& region) {
  const auto [a, b, c, d] = corners_of(box);
  const auto inside = [](float position, int begin, int size) {
    return std::clamp(position, static_cast<float>(begin), static_cast<float>(begin + size));
  };
  const auto [left, right] = std::minmax({a.x, b.x, c.x, d.x});
  const auto [top, bottom] = std::minmax({a.y, b.y, c.y, d.y});
  const float x = inside(left, region.x, region.width);
  const float y = inside(top, region.y, region.height);
  return {x, y, inside(right, region.x, region.width) - x, inside(bottom, region.y, region.height) - y};
}

Keypoint point_in(const Box& box, float across, float down, Orientation orientation) {
  const Turn turn = turn_of(orientation);
  if (turn.swap_axes) std::swap(across, down);
  return {box.x + box.w * (turn.reverse_x ? 1 - across : across),
          box.y + box.h * (turn.reverse_y ? 1 - down : down)};
}

}  // namespace sluice
