#pragma once

#include "core/graph/op.hpp"

namespace sluice::ops {

enum class UnaryKind : uint8_t {
  clip,        ///< min(max(x, alpha), beta); a ReLU is clip(0, infinity)
  leaky_relu,  ///< x < 0 ? alpha * x : x
  sigmoid,
  silu,          ///< x * sigmoid(x)
  hard_sigmoid,  ///< clip(alpha * x + beta, 0, 1)
  hard_swish,    ///< x * clip(alpha * x + beta, 0, 1)
  gelu,          ///< x * (1 + erf(x / sqrt(2))) / 2
  elu,           ///< beta * (x < 0 ? alpha * (exp(x) - 1) : x)
  tanh,
  erf,
  exp,
  log,
  softplus,
  sqrt,
  reciprocal,
  neg,
  abs,
  sign,
  floor,
  ceil,
  round,  ///< ties to even
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
  invert,  ///< logical not of a boolean, bitwise not of an integer
};
constexpr UnaryKind last_value(UnaryKind /*tag*/) { return UnaryKind::invert; }

struct Unary {
  static constexpr std::string_view kName = "Unary";
  static constexpr Locality kLocality = Locality::elementwise;
  UnaryKind kind{};
  float alpha = 0;
  float beta = 0;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

enum class BinaryKind : uint8_t {
  add,
  sub,
  mul,
  div,  ///< integers truncate
  min,
  max,
  prelu,  ///< a < 0 ? a * b : a
  pow,
  mod,   ///< with the divisor's sign
  fmod,  ///< with the dividend's sign
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  // The rest give booleans.
  equal,
  less,
  less_equal,
};
constexpr BinaryKind last_value(BinaryKind /*tag*/) { return BinaryKind::less_equal; }

/// Two operands of one element type, broadcast as NumPy does.
struct Binary {
  static constexpr std::string_view kName = "Binary";
  static constexpr Locality kLocality = Locality::elementwise;
  BinaryKind kind{};

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// Operands: condition, if true, if false; all broadcast.
struct Select {
  static constexpr std::string_view kName = "Select";

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

struct Cast {
  static constexpr std::string_view kName = "Cast";
  static constexpr Locality kLocality = Locality::elementwise;
  Element to{};

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// One step that a producer applies to its result before storing it. With `combine`, the step is
/// `result = combine(result, next extra operand)`, that operand broadcast to the result; else `unary`.
struct EpilogueStep {
  bool combines = false;
  Unary unary;
  Binary combine;
};

/// Its extra operands follow the producer's own, one for each step that combines.
using Epilogue = std::vector<EpilogueStep>;

/// Fails unless `extras` are exactly what the steps take, and each step keeps the type `result`.
void check_epilogue(const Epilogue& epilogue, Operands extras, const Type& result);
void apply_epilogue(const Epilogue& epilogue, Tensors extras, const Tensor& result);

}  // namespace sluice::ops
