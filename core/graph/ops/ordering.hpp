#pragma once

#include "core/graph/ops/expr.hpp"

// Ops that rank, or run along, the elements of one axis. NaN ranks above every number.

namespace sluice::ops {

/// Results: the `k` largest or smallest values, best first, and their i64 indices. Of equal values the
/// earlier comes first.
struct TopK {
  static constexpr std::string_view kName = "TopK";
  int64_t axis = 0;
  std::optional<int64_t> k;  ///< all of them if absent
  bool largest = true;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// The i64 index of the largest or smallest value. The axis stays, with size 1.
struct ArgReduce {
  static constexpr std::string_view kName = "ArgReduce";
  int64_t axis = 0;
  bool largest = true;
  bool last = false;  ///< of equal values

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// Running sums or products.
struct Cumulate {
  static constexpr std::string_view kName = "Cumulate";
  int64_t axis = 0;
  bool product = false;
  bool exclusive = false;  ///< each result leaves out its own element
  bool reverse = false;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

Exprs top_k(Expr x, int64_t axis, std::optional<int64_t> k, bool largest = true);
Expr arg_reduce(Expr x, int64_t axis, bool largest = true, bool last = false);
Expr cumulative_sum(Expr x, int64_t axis, bool exclusive = false, bool reverse = false);

}  // namespace sluice::ops
