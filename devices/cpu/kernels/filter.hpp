#pragma once

#include "devices/cpu/kernels/image.hpp"

namespace sluice::cpu {

/// A convolution's weights as a Gemm sees them. Each step of the depth is a word of four bytes: one f32, or
/// neighbouring narrow elements. Where those do not come out even, the last word of a run is moved back to
/// end with it, and has zero weights for what it repeats.
struct Filter {
  Filter(const GemmKernel& microkernel, const Op& op, const Shape& weights);

  [[nodiscard]] bool padded() const { return y.padded() || x.padded(); }
  /// So few narrow channels that a run is a whole row of taps, which needs pixels without gaps.
  [[nodiscard]] bool joins_taps() const;
  [[nodiscard]] bool fills_words() const { return run() * bytes >= 4; }
  [[nodiscard]] int64_t depth() const;
  [[nodiscard]] int64_t group_floats() const { return gemm.packed_floats(panels.columns, depth()); }

  /// Where each step reads, from a window's first element, in data with these strides.
  [[nodiscard]] std::vector<int32_t> offsets(const Axes& strides) const;
  [[nodiscard]] Tensor pack(const Site& site) const;

  GemmKernel gemm;
  Slide y;
  Slide x;
  int64_t groups;
  int64_t channels;  ///< of one group
  int64_t bytes;     ///< of an element of the data
  simd::Panels panels;

 private:
  [[nodiscard]] int64_t run() const { return joins_taps() ? x.size * channels : channels; }
  /// Calls `visit(row, element, repeated)` for each step: its first element within a row of taps, channels
  /// last, and how many of its elements the step before also has.
  template <class Visit>
  void each_step(Visit visit) const;
};

}  // namespace sluice::cpu
