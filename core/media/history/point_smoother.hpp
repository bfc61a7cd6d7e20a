#pragma once

#include <array>

#include "core/media/results/values.hpp"

namespace sluice {

/// Steadies one track's keypoints with a One Euro filter, which smooths the less the faster a point moves.
class PointSmoother {
 public:
  /// `strength` is over 0; 1 gives MediaPipe's constants. Without a time, frames count as 30 a second.
  void smooth(std::vector<Keypoint>& points, std::optional<double> seconds, float strength);

 private:
  struct Coordinate {
    float raw = 0;
    float smoothed = 0;
    float speed = 0;  ///< in the object's sizes a second
  };

  std::vector<std::array<Coordinate, 3>> points_;
  std::optional<double> seconds_;
};

}  // namespace sluice
