#pragma once

#include <array>
#include <cmath>
#include <numbers>

#include "core/media/results/results.hpp"

// All inline: the metadata library uses it without linking the core.

namespace sluice {

/// Clockwise on the screen, from the one that is at the top left before turning.
inline std::array<Keypoint, 4> corners_of(const RotatedBox& box) {
  const float radians = box.degrees * std::numbers::pi_v<float> / 180;
  const float cosine = std::cos(radians);
  const float sine = std::sin(radians);
  const auto corner = [&](float along, float across) {
    return Keypoint{box.centre_x + along * cosine - across * sine,
                    box.centre_y + along * sine + across * cosine};
  };
  return {corner(-box.w / 2, -box.h / 2), corner(box.w / 2, -box.h / 2), corner(box.w / 2, box.h / 2),
          corner(-box.w / 2, box.h / 2)};
}

/// Has `motion` apply itself to every position in an object.
template <class Motion>
void move_positions(Object& object, const Motion& motion) {
  motion.apply(object.box);
  if (object.rotated) motion.apply(*object.rotated);
  if (object.mask) motion.apply(*object.mask);
  move_kinds(object, motion);
  for (Keypoint& point : object.keypoints) motion.apply(point);
  for (Detection& own : object.detections) motion.apply(own.box);
  for (Detection& past : object.earlier) motion.apply(past.box);
  for (Object& child : object.children) move_positions(child, motion);
}

template <class Motion>
void move_positions(FrameResults& results, const Motion& motion) {
  for (Object& object : results.objects) move_positions(object, motion);
  move_kinds(results, motion);
  for (Mask& mask : results.recomputed) motion.apply(mask);
  for (ZoneCount& zone : results.counts) motion.apply(zone);
}

/// Scales results by positive factors, then shifts them.
struct Stretch {
  float across = 1;
  float down = 1;
  float right = 0;
  float lower = 0;

  /// The one that lays `from` on `to`.
  static Stretch between(const Box& from, const Box& to) {
    const float across = from.w > 0 ? to.w / from.w : 1;
    const float down = from.h > 0 ? to.h / from.h : 1;
    return {across, down, to.x - from.x * across, to.y - from.y * down};
  }

  void apply(Keypoint& point) const {
    point.x = point.x * across + right;
    point.y = point.y * down + lower;
    if (point.z) *point.z *= across;
  }

  void apply(Box& box) const {
    box = {box.x * across + right, box.y * down + lower, box.w * across, box.h * down};
  }

  /// Unequal factors shear a rectangle: this keeps its `w` side and its area.
  void apply(RotatedBox& box) const {
    constexpr float kRadians = std::numbers::pi_v<float> / 180;
    const float x = std::cos(box.degrees * kRadians) * across;
    const float y = std::sin(box.degrees * kRadians) * down;
    const float growth = std::hypot(x, y);
    box = {box.centre_x * across + right, box.centre_y * down + lower, box.w * growth,
           box.h * across * down / growth, std::atan2(y, x) / kRadians};
  }

  void apply(Mask& mask) const { apply(mask.area); }

  void apply(ZoneCount& zone) const {
    for (Keypoint& point : zone.points) apply(point);
  }

  void apply(Object& object) const { move_positions(object, *this); }
  void apply(FrameResults& results) const { move_positions(results, *this); }
};

}  // namespace sluice
