#pragma once

#include "core/graph/ops/chain.hpp"
#include "core/graph/ops/spatial.hpp"

// Products of types narrower than f32. No importer makes them: passes do, for targets with such arithmetic.

namespace sluice::ops {

/// `chain(scales[channel] * sum(data * weights) + bias[channel])`, with the sums in f32 or exact. The data is
/// u8, bf16 or f16; the weights are f32, or else i8 for u8 data and of the data's own type for the others.
/// Operands: data, weights, bias, scales, the u8 that pads u8 data (rank 0), then the chain's.
struct NarrowConv {
  static constexpr std::string_view kName = "NarrowConv";
  static constexpr Locality kLocality = Locality::spatial;
  static constexpr size_t kScales = 3;
  static constexpr size_t kPadding = 4;
  static constexpr size_t kFirstExtra = 5;
  Conv conv;  ///< without an epilogue
  Chain chain;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
  [[nodiscard]] Region input_region(Operands operands, size_t operand, const Region& output) const;
};

/// The attributes of a Conv or a NarrowConv; null for any other op.
const Conv* conv_of(const Op& op);

}  // namespace sluice::ops
