#pragma once

#include "devices/cpu/kernels/image.hpp"
#include "devices/cpu/kernels/steps.hpp"

namespace sluice::cpu {

/// A convolution's weights as a Gemm sees them. The depth is a run of steps for each tap, over its channels;
/// or for each row of taps, where that wastes less.
struct Filter {
  /// Nothing if the table has no microkernel for those types and sizes.
  static std::optional<Filter> of(const InstructionSet& isa, const Op& op, Element data, const Type& weights);

  [[nodiscard]] bool padded() const { return y.padded() || x.padded(); }
  /// In words.
  [[nodiscard]] int64_t depth() const {
    return y.size * (joins_taps ? 1 : x.size) * steps.count * steps.words;
  }
  [[nodiscard]] int64_t group_floats() const { return gemm.packed_floats(panels.columns, depth()); }

  /// Where each step reads, from a window's first element, given where each element of a window lies.
  [[nodiscard]] std::vector<int32_t> offsets(const std::function<int64_t(const Axes&)>& offset_of) const;
  [[nodiscard]] std::vector<int32_t> offsets(const Axes& strides) const {
    return offsets([&](const Axes& at) { return strides.offset(at); });
  }
  [[nodiscard]] Tensor pack(const Tensor& weights) const;

  GemmKernel gemm;
  Slide y;
  Slide x;
  int64_t groups;
  int64_t channels;  ///< of one group
  int64_t bytes;     ///< of an element of the data
  bool joins_taps;   ///< which needs pixels without gaps
  Steps steps;
  simd::Panels panels;
};

}  // namespace sluice::cpu
