#pragma once

#include "core/media/results/geometry.hpp"

namespace sluice {

/// The size of a frame, and its time in seconds, which never goes back.
struct Moment {
  double seconds = 0;
  int width = 0;
  int height = 0;
  Orientation orientation = Orientation::upright;
  bool after_pause = false;  ///< frames before it are missing

  [[nodiscard]] Box picture() const { return box_of({0, 0, width, height}); }
};

/// The frame rate counts as low from this many seconds between runs of the detector. An object may then show
/// in only a few frames, each far from the last.
inline constexpr double kLowRateStep = 0.15;

/// A movement in the picture, rightwards and downwards.
struct Shift {
  float x = 0;
  float y = 0;
};

}  // namespace sluice
