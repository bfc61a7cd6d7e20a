#pragma once

#include <span>

#include "core/media/results/results.hpp"

namespace sluice {

/// Twice the area of the triangle: positive if `point` is to the right of one who walks from `from` to `to`
/// across the screen.
inline double side_of(const Keypoint& from, const Keypoint& to, const Keypoint& point) {
  return (double{to.x} - from.x) * (double{point.y} - from.y) -
         (double{to.y} - from.y) * (double{point.x} - from.x);
}

/// By the even-odd rule.
inline bool contains(std::span<const Keypoint> polygon, const Keypoint& point) {
  bool inside = false;
  const Keypoint* from = &polygon.back();
  for (const Keypoint& to : polygon) {
    if ((from->y > point.y) != (to.y > point.y) && side_of(*from, to, point) * (to.y - from->y) > 0)
      inside = !inside;
    from = &to;
  }
  return inside;
}

}  // namespace sluice
