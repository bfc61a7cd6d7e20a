#pragma once

#include "core/graph/op.hpp"

// The ops of a decoder's step, which takes one token of each sequence. Their time goes in reading weights and
// caches, so those may be narrow. The arithmetic is in f32.

namespace sluice::ops {

/// Matrix-vector products: `rows x (weights * scales)' + bias`. A row's result does not depend on the others.
///
/// Operands: rows [M, K]; weights [N, K] of f32, f16 or i8; bias [N]; and for i8 weights alone, scales [N,
/// G], each for K / G neighbouring weights.
struct MatVec {
  static constexpr std::string_view kName = "MatVec";
  static constexpr size_t kScales = 3;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// Scaled dot-product attention of one query over the first positions of one layer of a key-value cache.
/// Their number is an operand, so one program serves every length. With no position at all, the result is
/// zeros.
///
/// Operands: the query [1, W]; the cache [layers, 2, capacity, W] of f32 or f16, keys before values; the
/// length, an i32 [1] that is clamped to the capacity; and perhaps the key and the value [1, W] of one more
/// position.
struct CachedAttention {
  static constexpr std::string_view kName = "CachedAttention";
  static constexpr size_t kLength = 2;
  static constexpr size_t kKey = 3;
  int64_t layer = 0;
  int64_t heads = 1;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

}  // namespace sluice::ops
