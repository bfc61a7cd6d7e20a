#include "core/graph/ops/window.hpp"

#include <algorithm>

#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

void check_entries(std::string_view what, const Ints& entries, size_t axes, int64_t least) {
  require(entries.size() == axes, "the window has {} {} for {} spatial axes", entries.size(), what, axes);
  for (const int64_t entry : entries) {
    require(entry >= least && entry <= kMaxExtent, "the window's {} cannot include {}", what, entry);
  }
}

/// How many steps of `stride` it takes from `offset` to reach `bound`.
int64_t first_reaching(int64_t bound, int64_t offset, int64_t stride) {
  return (std::max<int64_t>(bound - offset, 0) + stride - 1) / stride;
}

}  // namespace

Slide Slide::along(const Window& window, size_t axis) {
  return {window.size[axis], window.strides[axis], window.dilations[axis], window.pad_before[axis],
          window.pad_after[axis]};
}

Interval Slide::taps(int64_t output, Interval within) const {
  return {std::min(size, first_reaching(within.begin, origin(output), dilation)),
          std::min(size, first_reaching(within.end, origin(output), dilation))};
}

int64_t Slide::counted_taps(PoolKind kind, int64_t output, int64_t inputs) const {
  const Interval counted =
      taps(output, kind == PoolKind::average_padded ? Interval{-pad_before, inputs + pad_after}
                                                    : Interval{0, inputs});
  return counted.end - counted.begin;
}

void check_window(const Window& window, size_t axes) {
  constexpr int64_t kMaxTaps = 1 << 24;
  check_entries("sizes", window.size, axes, 1);
  check_entries("strides", window.strides, axes, 1);
  check_entries("dilations", window.dilations, axes, 1);
  check_entries("pads", window.pad_before, axes, 0);
  check_entries("pads", window.pad_after, axes, 0);
  require(element_count(window.size) <= kMaxTaps, "a window may have at most {} taps", kMaxTaps);
}

int64_t window_span(const Window& window, size_t axis) { return Slide::along(window, axis).span(1); }

Shape window_positions(const Window& window, const Shape& input, const Ints& overhang) {
  check_window(window, input.size());
  if (!overhang.empty()) check_entries("overhangs", overhang, input.size(), 0);
  Shape positions = input;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (input[axis] == kDynamic) continue;
    const int64_t padded = input[axis] + window.pad_before[axis] + window.pad_after[axis] +
                           (overhang.empty() ? 0 : overhang[axis]);
    const int64_t span = window_span(window, axis);
    require(span <= padded, "a window of {} does not fit an axis of {} with its padding", span, padded);
    positions[axis] = (padded - span) / window.strides[axis] + 1;
  }
  return positions;
}

std::vector<TapRun> tap_runs(const Window& window, int64_t tap, const Shape& input, const Shape& positions) {
  const Ints position_strides = dense_strides(positions);
  Ints source_strides = dense_strides(input);
  Shape inside(input.size());
  int64_t position = 0;
  int64_t source = 0;
  for (size_t axis = input.size(); axis-- > 0; tap /= window.size[axis]) {
    const int64_t stride = window.strides[axis];
    const int64_t offset = tap % window.size[axis] * window.dilations[axis] - window.pad_before[axis];
    const int64_t first = first_reaching(0, offset, stride);
    inside[axis] = std::min(first_reaching(input[axis], offset, stride), positions[axis]) - first;
    if (inside[axis] <= 0) return {};
    position += first * position_strides[axis];
    source += (first * stride + offset) * source_strides[axis];
    source_strides[axis] *= stride;
  }
  std::vector<TapRun> runs;
  for (Rows rows(inside, {position_strides, source_strides}); rows; rows.next()) {
    runs.push_back(
        {position + rows.start[0], rows.step[0], source + rows.start[1], rows.step[1], rows.length});
  }
  return runs;
}

}  // namespace sluice::ops
