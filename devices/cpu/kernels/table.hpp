#pragma once

#include <optional>

#include "devices/cpu/kernels/packing.hpp"

// The kernel table: which microkernel multiplies which element types on which instruction set.

namespace sluice::cpu {

using simd::InstructionSet;

/// One row of the table. Any machine can read it and pack for it; only one with that instruction set may
/// `run`.
template <class Function>
struct Microkernel {
  bool available;
  Element data;
  Element weights;
  simd::Tile tile;
  PackFunction* pack;
  int64_t preamble;  ///< the words that `pack` puts before each panel's weights
  Function* run;
  double gain = 1;            ///< about how many times as fast as f32 it multiplies
  Interval step_words{1, 1};  ///< the least and the most that it takes in one step
  int64_t row_multiple = 24;  ///< of the rows of all its tiles

  /// Those of AMX: they read 16 evenly spaced rows at once, and copy any others first.
  [[nodiscard]] bool uses_tiles() const { return step_words.begin != step_words.end; }

  /// The size of the packed weights, with `depth` words for each column.
  [[nodiscard]] int64_t packed_floats(int64_t columns, int64_t depth) const {
    return simd::Panels(columns, tile).vectors * tile.lanes * (preamble + depth);
  }
};

using GemmKernel = Microkernel<simd::GemmFunction>;
using DepthwiseKernel = Microkernel<simd::DepthwiseFunction>;

// The best row for those types, if there is one. `run_bytes` of the depth lie together in memory.
std::optional<GemmKernel> find_gemm(const InstructionSet& isa, Element data, Element weights,
                                    int64_t run_bytes = INT64_MAX);
std::optional<DepthwiseKernel> find_depthwise(const InstructionSet& isa, Element data, Element weights);

/// Every instruction set has this one.
inline GemmKernel find_f32_gemm(const InstructionSet& isa) {
  return *find_gemm(isa, Element::f32, Element::f32);
}

}  // namespace sluice::cpu
