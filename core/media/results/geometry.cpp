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

/// `AxisMap::to_stored`, beyond the source too.
double extended(const AxisMap& axis, double coordinate) {
  const double share = (coordinate - axis.target_begin) / std::max(axis.target_size, 1);
  return axis.source_begin + (axis.reversed ? 1 - share : share) * axis.source_size;
}

Position stored_position(Position position, const Sampling& sampling) {
  if (sampling.warp) return sampling.warp->to_stored(position);
  const PictureMap map = picture_map(sampling);
  if (map.swap_axes) std::swap(position.x, position.y);
  return {extended(map.x, position.x), extended(map.y, position.y)};
}

/// What a step of one of the model's pixels from `position`, in that direction, is in the frame.
Position stored_step(Position position, double radians, const Sampling& sampling) {
  const Position from = stored_position(position, sampling);
  const Position to =
      stored_position({position.x + std::cos(radians), position.y + std::sin(radians)}, sampling);
  return {to.x - from.x, to.y - from.y};
}

Box bounds_of(std::array<Keypoint, 4> corners, const Rect& region) {
  clip_to(region, corners);
  const auto [left, right] = std::ranges::minmax(corners, {}, &Keypoint::x);
  const auto [top, bottom] = std::ranges::minmax(corners, {}, &Keypoint::y);
  return {left.x, top.y, right.x - left.x, bottom.y - top.y};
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

Sampling fit_as_mediapipe(const Frame& frame, Rect region, bool letterbox, int width, int height) {
  const Rect source = clipped(region, frame);
  if (source.width == 0 || source.height == 0) return {frame, source, {0, 0, width, height}};
  const Homography upright = to_upright(frame);
  const Position first = upright({1.0 * source.x, 1.0 * source.y});
  const Position last = upright({1.0 * source.x + source.width, 1.0 * source.y + source.height});
  const Position size{std::abs(last.x - first.x), std::abs(last.y - first.y)};
  Position step{size.x / width, size.y / height};
  if (letterbox) step.x = step.y = std::max(step.x, step.y);
  const Position origin{(first.x + last.x - step.x * width) / 2, (first.y + last.y - step.y * height) / 2};
  const auto margin = [](int input, double covered) {
    return std::max(static_cast<int>((input - covered) / 2) - 1, 0);
  };
  const int left = margin(width, size.x / step.x);
  const int top = margin(height, size.y / step.y);
  return {.frame = frame,
          .source = source,
          .target = {left, top, width - 2 * left, height - 2 * top},
          .warp = Warp{upright.inverse() * Homography::scaling(step.x, step.y, origin), false, true}};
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

Homography to_upright(const Frame& frame) {
  const Turn turn = turn_of(frame.orientation);
  const Homography mirrored =
      Homography::scaling(pixel_aspect_of(frame) * (turn.reverse_x ? -1 : 1), turn.reverse_y ? -1 : 1);
  return turn.swap_axes ? Homography{{0, 1, 0, 1, 0, 0, 0, 0, 1}} * mirrored : mirrored;
}

Position to_model(Position stored, const Sampling& sampling) {
  if (sampling.warp) return sampling.warp->to_stored.inverse()(stored);
  const PictureMap map = picture_map(sampling);
  const auto along = [](const AxisMap& axis, double position) {
    const double share = (position - axis.source_begin) / axis.source_size;
    return axis.target_begin + (axis.reversed ? 1 - share : share) * axis.target_size;
  };
  return map.swap_axes ? Position{along(map.y, stored.y), along(map.x, stored.x)}
                       : Position{along(map.x, stored.x), along(map.y, stored.y)};
}

Keypoint to_stored(const Keypoint& point, const Sampling& sampling) {
  const auto bounded = [](double value) { return static_cast<float>(std::clamp(value, -1e5, 1e5)); };
  const Position position = stored_position(position_of(point), sampling);
  Keypoint stored{bounded(position.x), bounded(position.y), point.confidence};
  if (point.z) {
    const Position step = stored_step({}, 0, sampling);
    stored.z = bounded(*point.z * std::hypot(step.x, step.y));
  }
  return stored;
}

void clip_to(const Rect& region, std::span<Keypoint> points) {
  const Box box = box_of(region);
  for (Keypoint& point : points) {
    point.x = std::clamp(point.x, box.x, box.x + box.w);
    point.y = std::clamp(point.y, box.y, box.y + box.h);
  }
}

Box to_stored(const Edges& edges, const Sampling& sampling) {
  const auto corner = [&](float x, float y) { return to_stored(Keypoint{x, y}, sampling); };
  const auto& [left, top, right, bottom] = edges;
  return bounds_of({corner(left, top), corner(right, top), corner(right, bottom), corner(left, bottom)},
                   sampling.source);
}

RotatedBox to_stored(const Edges& edges, float radians, const Sampling& sampling) {
  const Position middle{std::midpoint(edges.left, edges.right), std::midpoint(edges.top, edges.bottom)};
  const Position centre = stored_position(middle, sampling);
  const Position along = stored_step(middle, radians, sampling);
  const Position across = stored_step(middle, radians + std::numbers::pi / 2, sampling);
  const double growth = std::hypot(along.x, along.y);
  const double area = std::abs(along.x * across.y - along.y * across.x);
  // Half a turn gives the same box, so the angle is kept from -90 to 90 degrees.
  const double degrees = std::remainder(std::atan2(along.y, along.x) * 180 / std::numbers::pi, 180.0);
  return {static_cast<float>(centre.x), static_cast<float>(centre.y),
          static_cast<float>((edges.right - edges.left) * growth),
          static_cast<float>((edges.bottom - edges.top) * area / growth), static_cast<float>(degrees)};
}

Box bounds_within(const RotatedBox& box, const Rect& region) { return bounds_of(corners_of(box), region); }

Keypoint point_in(const Box& box, float across, float down, Orientation orientation) {
  const Turn turn = turn_of(orientation);
  if (turn.swap_axes) std::swap(across, down);
  return {box.x + box.w * (turn.reverse_x ? 1 - across : across),
          box.y + box.h * (turn.reverse_y ? 1 - down : down)};
}

}  // namespace sluice
