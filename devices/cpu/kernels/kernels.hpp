#pragma once

#include "devices/cpu/kernels/table.hpp"
#include "devices/host/kernel.hpp"

// The CPU's kernels decide layouts, tiling and threading; the arithmetic is in simd/. Every element is
// computed the same way wherever a tile or a thread's share begins, so results never depend on either.

namespace sluice::cpu {

using host::Call;
using host::Kernel;
using host::Runner;

// These depend on the instruction set. They choose and pack for any, and bind only for this machine's.
Kernel conv_kernel(const InstructionSet& isa);  ///< pointwise, dense, grouped and first-layer convolutions
Kernel winograd_kernel(const InstructionSet& isa);   ///< dense 3x3 convolutions with many channels
Kernel depthwise_kernel(const InstructionSet& isa);  ///< one filter a channel
Kernel matmul_kernel(const InstructionSet& isa);     ///< with constant or computed right-hand sides
Kernel recurrent_kernel(const InstructionSet& isa);  ///< LSTM, GRU and RNN layers
Kernel attention_kernel(const InstructionSet& isa);
Kernel sparse_kernel(const InstructionSet& isa);  ///< the layers of heads
Kernel chain_kernel(const InstructionSet& isa);   ///< chains and casts

/// How many times as fast as directly Winograd's method would run the convolution at a site in f32; at
/// least 1.
double winograd_gain(const InstructionSet& isa, const Site& site);

extern const Kernel kMatVecKernel;           ///< of a decoder's step
extern const Kernel kCachedAttentionKernel;  ///< of a decoder's step
extern const Kernel kConvertKernel;          ///< Quantize and Dequantize
extern const Kernel kGatherKernel;           ///< by computed indices
extern const Kernel kGridSampleKernel;       ///< bilinear, of images
extern const Kernel kExtremesKernel;         ///< of a whole tensor
extern const Kernel kTopKKernel;             ///< of floats
extern const Kernel kPadKernel;              ///< with a constant
extern const Kernel kCopyKernel;             ///< copies and reorders
extern const Kernel kShuffleKernel;          ///< small pads, gathers and scatters
extern const Kernel kSeparableKernel;        ///< pools, resizes and reductions over height and width
extern const Kernel kRowsKernel;             ///< softmax, normalisation and other reductions
extern const Kernel kElementwiseKernel;      ///< Unary and Binary

/// A kernel whose functions, and the constructor of whose runner, take the instruction set first.
template <class Bound>
Kernel kernel_for(const InstructionSet& isa, std::string_view name, auto accept, auto pack,
                  host::Rows rows = host::Rows::all_at_once) {
  return {name, std::bind_front(accept, isa), [isa](const Command& command) { return Bound(isa, command); },
          std::bind_front(pack, isa), rows};
}

/// Whether all operands and results are f32 and none is empty, as every tuned kernel needs.
inline bool is_plain_f32(const Site& site) {
  const auto fits = [](const Type& type) { return type.element == Element::f32 && type.count() > 0; };
  for (const Operand& operand : site.operands) {
    if (!fits(operand.type)) return false;
  }
  return site.results.size() == 1 && fits(site.results[0]);
}

}  // namespace sluice::cpu
