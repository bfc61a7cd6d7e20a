#pragma once

#include "core/graph/ops/spatial.hpp"

// The geometry of sliding windows. Shapes here are the spatial axes alone.

namespace sluice::ops {

/// Fails unless the window has sane entries for exactly `axes` axes.
void check_window(const Window& window, size_t axes);

/// How many elements a window covers on one axis, with the gaps of its dilation.
int64_t window_span(const Window& window, size_t axis);

/// How many positions the window takes on each axis. `overhang` may be empty.
Shape window_positions(const Window& window, const Shape& input, const Ints& overhang = {});

/// Consecutive window positions at which one tap lies inside the data. Offsets are within one plane.
struct TapRun {
  int64_t position;
  int64_t position_step;
  int64_t source;
  int64_t source_step;
  int64_t count;
};

/// All the runs of one tap; taps are numbered row-major through the window.
std::vector<TapRun> tap_runs(const Window& window, int64_t tap, const Shape& input, const Shape& positions);

}  // namespace sluice::ops
