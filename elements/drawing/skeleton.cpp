#include "elements/drawing/skeleton.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

namespace sluice::drawing {
namespace {

/// Heat maps and SimCC often give less than a half to points that are well placed.
constexpr float kLeastConfidence = 0.3F;
/// More points than this, as on a face, would run together at the usual size.
constexpr size_t kMostLargeDots = 40;

/// Each chain lists points that are joined one to the next.
using Chains = std::vector<std::vector<size_t>>;

Chains skeleton_of(size_t points) {
  switch (points) {
    case 17:   // COCO: nose, eyes, ears, then left and right of each joint from the shoulders down
    case 26:   // Halpe, which starts with those
    case 133:  // COCO-WholeBody, likewise
      return {{3, 1, 0, 2, 4}, {9, 7, 5, 6, 8, 10}, {5, 11, 13, 15}, {6, 12, 14, 16}, {11, 12}};
    case 21:  // a hand: the wrist, then four points along each finger, from the thumb
      return {{0, 1, 2, 3, 4},  {5, 6, 7, 8},     {9, 10, 11, 12},
              {13, 14, 15, 16}, {17, 18, 19, 20}, {0, 5, 9, 13, 17, 0}};
    case 33:  // BlazePose: the face, the arms with their hands, then the legs with their feet
      return {{7, 3, 2, 1, 0, 4, 5, 6, 8},
              {9, 10},
              {21, 15, 13, 11, 12, 14, 16, 22},
              {15, 17, 19, 15},
              {16, 18, 20, 16},
              {23, 24},
              {11, 23, 25, 27, 29, 31, 27},
              {12, 24, 26, 28, 30, 32, 28}};
    default: return {};
  }
}

bool is_sure(const Keypoint& point) { return point.confidence >= kLeastConfidence; }

}  // namespace

void draw_keypoints(const Pen& pen, std::span<const Keypoint> points, Colour colour) {
  for (const std::vector<size_t>& chain : skeleton_of(points.size())) {
    for (size_t end = 1; end < chain.size(); ++end) {
      const std::array limb{points[chain[end - 1]], points[chain[end]]};
      if (std::ranges::all_of(limb, is_sure)) pen.path(limb, false, colour);
    }
  }
  for (const Keypoint& point : points) {
    if (!is_sure(point)) continue;
    if (points.size() > kMostLargeDots) {
      pen.speck(point, colour);
    } else {
      pen.dot(point, colour);
    }
  }
}

}  // namespace sluice::drawing
