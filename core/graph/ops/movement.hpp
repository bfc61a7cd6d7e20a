#pragma once

#include "core/graph/op.hpp"

// Ops that move data and compute nothing. Their attributes are resolved: no negative axis, no -1 size.

namespace sluice::ops {

struct Reshape {
  static constexpr std::string_view kName = "Reshape";
  Shape shape;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// Axis i of the result is axis `order[i]` of the operand.
struct Transpose {
  static constexpr std::string_view kName = "Transpose";
  Ints order;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// On every axis, `sizes` elements from `starts` in `steps`, which may be negative. The operand is static.
struct Slice {
  static constexpr std::string_view kName = "Slice";
  Ints starts;
  Ints steps;
  Shape sizes;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

struct Concat {
  static constexpr std::string_view kName = "Concat";
  int64_t axis = 0;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// To exactly `shape`, as NumPy's broadcast_to does.
struct Broadcast {
  static constexpr std::string_view kName = "Broadcast";
  static constexpr Locality kLocality = Locality::elementwise;
  Shape shape;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

enum class PadMode : uint8_t { constant, edge, reflect, symmetric, wrap };
constexpr PadMode last_value(PadMode /*tag*/) { return PadMode::wrap; }

/// Operands: data, and the fill value (rank 0). One amount per axis; a negative one crops.
struct Pad {
  static constexpr std::string_view kName = "Pad";
  Ints before;
  Ints after;
  PadMode mode = PadMode::constant;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

}  // namespace sluice::ops
