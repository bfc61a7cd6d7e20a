#pragma once

#include "core/graph/ops/chain.hpp"

namespace sluice::ops {

/// `weights(softmax(scores(queries x keys))) x values`, in f32, where the softmax runs along the last axis. A
/// kernel for it never stores all the scores.
///
/// Operands: queries [..., M, D], keys [..., D, N] and values [..., N, E], which agree in their leading axes
/// and are all f32 or all bf16; then the extra operands of `scores`.
struct Attention {
  static constexpr std::string_view kName = "Attention";
  static constexpr size_t kFirstExtra = 3;
  Chain scores;   ///< from f32 to f32
  Chain weights;  ///< from f32 to the values' type, with no extra operand

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

}  // namespace sluice::ops
