#pragma once

#include "core/graph/ops/movement.hpp"

// Ops for tensors whose sizes are known only at run time. They run in the host partition.

namespace sluice::ops {

/// The operand's sizes, as an i64 vector.
struct ShapeOf {
  static constexpr std::string_view kName = "ShapeOf";

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// Operands: data, and an i64 vector of sizes, one of which may be -1 for whatever is left.
struct ReshapeTo {
  static constexpr std::string_view kName = "ReshapeTo";
  Shape shape;  ///< what is known of the result

  [[nodiscard]] Types infer(Operands operands) const;
  [[nodiscard]] std::vector<Tensor> run(Tensors inputs) const;
};

/// Operands: data, and an i64 vector of sizes. Each is broadcast with the other.
struct BroadcastTo {
  static constexpr std::string_view kName = "BroadcastTo";
  Shape shape;  ///< what is known of the result

  [[nodiscard]] Types infer(Operands operands) const;
  [[nodiscard]] std::vector<Tensor> run(Tensors inputs) const;
};

/// Python's `[start:end:step]` on one axis. Operands: data, then the start and the end, each one i64.
struct SliceBetween {
  static constexpr std::string_view kName = "SliceBetween";
  int64_t axis = 0;
  int64_t step = 1;

  struct Span {
    int64_t start;
    int64_t count;
  };
  /// Clamps the bounds to an axis of that extent.
  [[nodiscard]] Span span(int64_t extent, int64_t start, int64_t end) const;

  [[nodiscard]] Types infer(Operands operands) const;
  [[nodiscard]] std::vector<Tensor> run(Tensors inputs) const;
};

/// A Pad whose third operand has the amounts, as i64: those before each axis, then those after.
struct PadBy {
  static constexpr std::string_view kName = "PadBy";
  PadMode mode = PadMode::constant;
  Shape shape;  ///< what is known of the result

  [[nodiscard]] Types infer(Operands operands) const;
  [[nodiscard]] std::vector<Tensor> run(Tensors inputs) const;
};

/// Operands, each one number: the start, the limit and the step.
struct Range {
  static constexpr std::string_view kName = "Range";

  [[nodiscard]] Types infer(Operands operands) const;
  [[nodiscard]] std::vector<Tensor> run(Tensors inputs) const;
};

/// The places of the elements that are not zero, as i64[rank, count], in row-major order.
struct NonZero {
  static constexpr std::string_view kName = "NonZero";

  [[nodiscard]] Types infer(Operands operands) const;
  [[nodiscard]] std::vector<Tensor> run(Tensors inputs) const;
};

/// The different slices along an axis. Results: those slices, where each first occurs, which of them each
/// slice of the operand is, and how often each occurs.
struct Unique {
  static constexpr std::string_view kName = "Unique";
  int64_t axis = 0;
  bool sorted = true;  ///< else in the order in which they first occur

  [[nodiscard]] Types infer(Operands operands) const;
  [[nodiscard]] std::vector<Tensor> run(Tensors inputs) const;
};

}  // namespace sluice::ops
