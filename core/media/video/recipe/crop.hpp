#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/frame/homography.hpp"
#include "core/media/descriptions/description.hpp"

namespace sluice {

/// What a model is shown of an earlier stage's object: the [crop] table of its description.
struct Crop {
  enum class Form : uint8_t { box, square, rotated, quadrilateral, circle, aligned };

  Form form = Form::box;
  std::optional<double> scale;  ///< about its centre; see `fit_around`
  Position shift;               ///< in the box's widths and heights, along its turned axes
  /// How many keypoints an object must have for `axis` or `aligned_to` to mean what they say.
  std::vector<size_t> keypoint_counts;
  /// Two keypoints. The crop is turned until the way from the first to the second is `axis_radians`,
  /// clockwise from the right. They are a circle's centre, and a point on it.
  std::optional<std::array<size_t, 2>> axis;
  double axis_radians = 0;
  std::vector<Position> aligned_to;  ///< for each keypoint, its pixel in the model's input
  bool falls_back_to_box = true;     ///< for an object with other keypoints
  bool repeats_edge = false;         ///< these two are a Warp's
  bool as_mediapipe = false;
  std::string turn_attribute;  ///< a label that says by how many degrees the object lies turned

  [[nodiscard]] bool knows(size_t keypoints) const {
    return std::ranges::count(keypoint_counts, keypoints) != 0;
  }
};

Crop read_crop(Description& description);

}  // namespace sluice
