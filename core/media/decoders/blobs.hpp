#pragma once

#include <span>
#include <vector>

#include "core/frame/homography.hpp"
#include "core/media/results/values.hpp"

// From a plane of scores to the shapes that stand out in it.

namespace sluice {

struct ScorePlane {
  std::span<const float> scores;  ///< row by row
  int columns = 0;
  int rows = 0;
};

/// The convex hull of each group of cells over the threshold. Cells with a gap of one between them are of one
/// group.
std::vector<std::vector<Position>> blob_hulls(const ScorePlane& plane, float threshold);

/// The rectangle of least area around a hull. Its `w` is the longer side.
RotatedBox least_rectangle(std::span<const Position> hull);

/// The mean of the cells whose middles are in the rectangle; 0 if there are none.
float mean_within(const ScorePlane& plane, const RotatedBox& rectangle);

}  // namespace sluice
