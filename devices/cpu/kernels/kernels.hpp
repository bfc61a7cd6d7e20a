#pragma once

#include "devices/cpu/simd/simd.hpp"
#include "devices/host/kernel.hpp"

// The CPU's kernels decide layouts, tiling and threading; the arithmetic is in simd/. Every element is
// computed the same way wherever a tile or a thread's share begins, so results never depend on either.

namespace sluice::cpu {

using host::Call;
using host::Kernel;
using host::Runner;

extern const Kernel kConvKernel;         ///< pointwise, dense, grouped and first-layer convolutions
extern const Kernel kWinogradKernel;     ///< dense 3x3 convolutions with many channels
extern const Kernel kConvertKernel;      ///< to and from narrow types
extern const Kernel kPadKernel;          ///< with a constant
extern const Kernel kCopyKernel;         ///< copies and reorders
extern const Kernel kDepthwiseKernel;    ///< one filter a channel
extern const Kernel kMatMulKernel;       ///< with constant or computed right-hand sides
extern const Kernel kRecurrentKernel;    ///< LSTM, GRU and RNN layers
extern const Kernel kShuffleKernel;      ///< small pads, gathers and scatters
extern const Kernel kSeparableKernel;    ///< pools, resizes and reductions over height and width
extern const Kernel kRowsKernel;         ///< softmax, normalisation and other reductions
extern const Kernel kElementwiseKernel;  ///< Unary and Binary

/// Whether all operands and results are f32 and none is empty, as every tuned kernel needs.
inline bool is_plain_f32(const Site& site) {
  const auto fits = [](const Type& type) { return type.element == Element::f32 && type.count() > 0; };
  for (const Operand& operand : site.operands) {
    if (!fits(operand.type)) return false;
  }
  return site.results.size() == 1 && fits(site.results[0]);
}

}  // namespace sluice::cpu
