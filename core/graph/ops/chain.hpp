#pragma once

#include "core/graph/ops/elementwise.hpp"

// Elementwise work that changes element types on the way, so that only narrow values reach memory. No
// importer makes these ops: passes do, for targets that ask.

namespace sluice::ops {

/// `x` is the value so far. It is f32, except before a `convert` and around a `lookup`. `e` is the next extra
/// operand, broadcast, of any element type that a chain converts.
enum class StepKind : uint8_t {
  /// Between f32 and `to`, or the type of x. To u8 it is `round(x * scale) + zero`, saturated; from u8,
  /// `(x - zero) * scale`; else a Cast.
  convert,
  affine,       ///< x * scale + shift
  unary,        ///< unary(x)
  combine,      ///< combine(x, (e - zero) * scale)
  add_product,  ///< x + (e - zero) * scale * f, where f is the extra operand after e
  lookup,       ///< table[x], from u8 to u8
};
constexpr StepKind last_value(StepKind /*tag*/) { return StepKind::lookup; }

struct ChainStep {
  StepKind kind{};
  Element to{};
  float scale = 1;
  float shift = 0;
  uint8_t zero = 0;
  Unary unary;
  Binary combine;
  std::vector<uint8_t> table;
};

inline constexpr size_t kLevels = 256;  ///< of a u8, and so the length of a table

/// The element types that a chain converts.
constexpr bool is_chain_element(Element element) {
  return element == Element::f32 || element == Element::f16 || element == Element::bf16 ||
         element == Element::u8 || element == Element::i32;
}

/// Operands: data, then the steps' extra operands in order.
struct Chain {
  static constexpr std::string_view kName = "Chain";
  static constexpr Locality kLocality = Locality::elementwise;
  std::vector<ChainStep> steps;

  [[nodiscard]] size_t extra_operands() const;
  /// For an op that holds a chain: the type that it makes of `data`, and the values.
  [[nodiscard]] Type result_type(Type data, Operands extras) const;
  [[nodiscard]] Tensor apply(Tensor data, Tensors extras) const;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

}  // namespace sluice::ops
