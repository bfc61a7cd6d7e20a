#pragma once

#include "core/graph/ops/spatial.hpp"

// The geometry of sliding windows. Shapes here are the spatial axes alone.

namespace sluice::ops {

/// A window along one axis.
struct Slide {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  static Slide along(const Window& window, size_t axis);
  static Slide along_x(const Window& window) { return along(window, window.size.size() - 1); }
  /// A window with one axis has height 1.
  static Slide along_y(const Window& window) { return window.size.size() == 2 ? along(window, 0) : Slide{}; }

  [[nodiscard]] bool padded() const { return pad_before != 0 || pad_after != 0; }
  /// The input position of an output's first tap.
  [[nodiscard]] int64_t origin(int64_t output) const { return output * stride - pad_before; }
  /// The input positions that `outputs` neighbouring windows span.
  [[nodiscard]] int64_t span(int64_t outputs) const {
    return (outputs - 1) * stride + (size - 1) * dilation + 1;
  }
  /// The taps of an output that fall on the input positions `within`.
  [[nodiscard]] Interval taps(int64_t output, Interval within) const;
  /// How many of an output's taps an average divides by, on an axis of `inputs`.
  [[nodiscard]] int64_t counted_taps(PoolKind kind, int64_t output, int64_t inputs) const;
};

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
