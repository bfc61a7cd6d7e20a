#pragma once

#include "core/graph/ops/elementwise.hpp"

// Ops that sum along axes.

namespace sluice::ops {

/// Operands: [..., M, K] and [..., K, N], both of rank 2 or more with the leading axes broadcast, then
/// the epilogue's.
struct MatMul {
  static constexpr std::string_view kName = "MatMul";
  Epilogue epilogue;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

enum class ReduceKind : uint8_t { sum, mean, max, min, product };
constexpr ReduceKind last_value(ReduceKind /*tag*/) { return ReduceKind::product; }

/// The axes ascend, and stay in the result with size 1.
struct Reduce {
  static constexpr std::string_view kName = "Reduce";
  ReduceKind kind{};
  Ints axes;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

struct Softmax {
  static constexpr std::string_view kName = "Softmax";
  int64_t axis = 0;
  bool logarithm = false;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// (x - mean) / sqrt(variance + epsilon) over the axes from `first_axis` on; the epilogue holds any
/// scale and shift. Operands: data, then the epilogue's.
struct Normalize {
  static constexpr std::string_view kName = "Normalize";
  int64_t first_axis = 0;
  float epsilon = 0;
  Epilogue epilogue;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

}  // namespace sluice::ops
