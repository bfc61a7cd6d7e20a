#pragma once

#include <array>
#include <optional>

#include "core/graph/ops/spatial.hpp"

// Ops on types narrower than f32. No importer makes them: passes do, for targets with such arithmetic.

namespace sluice::ops {

/// A convolution of bf16 data by bf16 weights, or of u8 data by i8 or f32 weights:
/// `epilogue(scales[channel] * sum((data - zero) * weights) + bias[channel])`, in f32. Padding counts as
/// `zero`. Operands: data, weights, bias, scales, then the epilogue's.
struct NarrowConv {
  static constexpr std::string_view kName = "NarrowConv";
  static constexpr Locality kLocality = Locality::spatial;
  Conv conv;
  uint8_t zero = 0;
  /// If set, the result is u8: rounded, raised by this much and saturated.
  std::optional<uint8_t> result_zero;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
  [[nodiscard]] Region input_region(Operands operands, size_t operand, const Region& output) const;
};

/// The attributes of a Conv or a NarrowConv; null for any other op.
const Conv* conv_of(const Op& op);

/// Any function from u8 to u8.
struct Lookup {
  static constexpr std::string_view kName = "Lookup";
  static constexpr Locality kLocality = Locality::elementwise;
  std::array<uint8_t, 256> table{};

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

}  // namespace sluice::ops
