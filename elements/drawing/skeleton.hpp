#pragma once

#include <span>

#include "core/media/results/values.hpp"
#include "elements/drawing/pen.hpp"

namespace sluice::drawing {

/// Draws an object's confident keypoints, and joins them if their number is that of a known skeleton.
void draw_keypoints(const Pen& pen, std::span<const Keypoint> points, Colour colour);

}  // namespace sluice::drawing
