#pragma once

#include "core/graph/ops/expr.hpp"

// Ops that read or write where a tensor of integers says. A negative index counts from the end; one that is
// out of range fails when the op runs.

namespace sluice::ops {

/// Operands: data, indices. The indices' axes take the place of `axis`; the first `batch_axes` of both are
/// shared.
struct Gather {
  static constexpr std::string_view kName = "Gather";
  int64_t axis = 0;
  int64_t batch_axes = 0;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// Operands: data, and indices of the same rank. Each element of the result comes from its own position in
/// the data, but for the index on `axis`.
struct GatherElements {
  static constexpr std::string_view kName = "GatherElements";
  int64_t axis = 0;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// Operands: data, and indices whose last axis holds one index for each leading axis of the data. The first
/// `batch_axes` of both are shared.
struct GatherND {
  static constexpr std::string_view kName = "GatherND";
  int64_t batch_axes = 0;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// Operands: data, indices, updates. The result is the data with the updates, in order, written where
/// GatherElements would read; with `combine`, as `combine(old, update)`.
struct ScatterElements {
  static constexpr std::string_view kName = "ScatterElements";
  int64_t axis = 0;
  std::optional<BinaryKind> combine;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// The same where GatherND would read.
struct ScatterND {
  static constexpr std::string_view kName = "ScatterND";
  std::optional<BinaryKind> combine;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// Constant indices in equal steps become a slice.
Expr gather(Expr x, Expr indices, int64_t axis, int64_t batch_axes = 0);
Expr gather(Expr x, const Ints& indices, int64_t axis);
Expr gather_elements(Expr x, Expr indices, int64_t axis);
Expr gather_nd(Expr x, Expr indices, int64_t batch_axes = 0);
Expr scatter_elements(Expr x, Expr indices, Expr updates, int64_t axis,
                      std::optional<BinaryKind> combine = {});
Expr scatter_nd(Expr x, Expr indices, Expr updates, std::optional<BinaryKind> combine = {});

}  // namespace sluice::ops
