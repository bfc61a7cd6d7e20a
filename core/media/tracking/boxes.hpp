#pragma once

#include <algorithm>
#include <cmath>

#include "core/media/tracking/moment.hpp"

namespace sluice {

inline float area_of(const Box& box) { return box.w * box.h; }

inline Keypoint centre_of(const Box& box) { return {box.x + box.w / 2, box.y + box.h / 2}; }

/// Grown on each side by a share of its size.
inline Box grown(const Box& box, float share) {
  return {box.x - box.w * share, box.y - box.h * share, box.w * (1 + 2 * share), box.h * (1 + 2 * share)};
}

inline float length_of(const Box& box) { return std::max(box.w, box.h); }

/// Grown on each side by so many of its lengths.
inline Box surroundings(const Box& box, float lengths) {
  const float reach = lengths * length_of(box);
  return {box.x - reach, box.y - reach, box.w + 2 * reach, box.h + 2 * reach};
}

/// Intersection over area (IoA): the share of `inner` that lies in `outer`.
inline float containment(const Box& inner, const Box& outer) {
  const float shared = area_of(intersection(inner, outer));
  return shared > 0 ? shared / area_of(inner) : 0;
}

inline bool is_trackable(const Box& box) {
  return std::isfinite(box.x + box.y) && box.w > 0 && box.h > 0 && std::isnormal(box.w * box.h);
}

/// Which of the picture's edges cut a box off, along one axis.
struct Clipping {
  bool start = false;
  bool end = false;

  [[nodiscard]] bool any() const { return start || end; }
};

/// The members of a box, and of a shift, along one axis.
struct BoxAxis {
  float Box::*from;
  float Box::*size;
  float Shift::*shift;

  [[nodiscard]] Clipping clipping(const Box& box, const Box& picture) const {
    // Detectors stop a little short of an edge.
    const float slack = std::min(0.02F * picture.*size, std::max(0.5F, 0.04F * box.*size));
    return {std::abs(box.*from) <= slack, std::abs(box.*from + box.*size - picture.*size) <= slack};
  }
};

inline constexpr std::array<BoxAxis, 2> kBoxAxes{BoxAxis{&Box::x, &Box::w, &Shift::x},
                                                 BoxAxis{&Box::y, &Box::h, &Shift::y}};

}  // namespace sluice
