#pragma once

#include "core/graph/ops/expr.hpp"

// Between real numbers and the integers that stand for them: real = (integer - zero point) * scale.
//
// The operands of both ops are data, scale and zero point. The last two have one shape: rank 0 for the whole
// tensor, or one entry for each index on `axis`.

namespace sluice::ops {

/// Rounds ties to even and saturates. The result has the zero point's type, which is of 8 or 16 bits.
struct Quantize {
  static constexpr std::string_view kName = "Quantize";
  static constexpr Locality kLocality = Locality::elementwise;
  int64_t axis = 0;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
  [[nodiscard]] Region input_region(Operands operands, size_t operand, const Region& output) const;
};

/// The zero point has the data's type, which is of at most 32 bits; the result has the scale's. A graph does
/// not fold this op on 8-bit constants, so that passes can still see the integers.
struct Dequantize {
  static constexpr std::string_view kName = "Dequantize";
  static constexpr Locality kLocality = Locality::elementwise;
  int64_t axis = 0;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
  [[nodiscard]] Region input_region(Operands operands, size_t operand, const Region& output) const;
};

// In these a scale of one element, whatever its shape, is for the whole tensor and `axis` is then ignored. A
// zero point of one element serves every scale.

Expr quantize(Expr x, Expr scale, Expr zero_point, int64_t axis = 1);
/// The zero point may be absent.
Expr dequantize(Expr x, Expr scale, Expr zero_point, int64_t axis = 1);

}  // namespace sluice::ops
