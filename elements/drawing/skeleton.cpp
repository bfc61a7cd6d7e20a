#include "elements/drawing/skeleton.hpp"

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
    case 468:  // MediaPipe's face mesh: the outline, the lips, the eyes and the brows
    case 478:  // with the irises
      return {{10,  338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377, 152,
               148, 176, 149, 150, 136, 172, 58,  132, 93,  234, 127, 162, 21,  54,  103, 67,  109, 10},
              {61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291, 409, 270, 269, 267, 0, 37, 39, 40, 185, 61},
              {33, 7, 163, 144, 145, 153, 154, 155, 133, 173, 157, 158, 159, 160, 161, 246, 33},
              {263, 249, 390, 373, 374, 380, 381, 382, 362, 398, 384, 385, 386, 387, 388, 466, 263},
              {70, 63, 105, 66, 107},
              {300, 293, 334, 296, 336}};
    default: return {};
  }
}

bool is_sure(const Keypoint& point) { return point.confidence >= kLeastConfidence; }

}  // namespace

void draw_keypoints(const Pen& pen, std::span<const Keypoint> points, Colour colour) {
  for (const std::vector<size_t>& chain : skeleton_of(points.size())) {
    std::vector<Keypoint> limbs;
    for (size_t end = 0; end <= chain.size(); ++end) {
      if (end < chain.size() && is_sure(points[chain[end]])) {
        limbs.push_back(points[chain[end]]);
        continue;
      }
      if (limbs.size() > 1) pen.path(limbs, false, colour);
      limbs.clear();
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
