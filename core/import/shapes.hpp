#pragma once

#include "core/graph/ops/expr.hpp"
#include "core/graph/ops/movement.hpp"

// Ops whose operands give sizes. Each is static where those are constants, and else sized at run time. They
// may throw NeedsValues.

namespace sluice::importing {

/// One size may be -1. With `zero_copies`, a size of 0 is that of the same axis of `x`.
ops::Expr reshape_to(ops::Expr x, ops::Expr sizes, bool zero_copies);
/// Broadcasts `x` and the sizes with each other.
ops::Expr expand_to(ops::Expr x, ops::Expr sizes);
/// Python's `[start:end:step]` on one axis.
ops::Expr slice_between(ops::Expr x, int64_t axis, ops::Expr start, ops::Expr end, int64_t step = 1);
/// The same on several, with one entry of `starts`, `ends` and `steps` for each.
ops::Expr slice_between(ops::Expr x, const Ints& axes, ops::Expr starts, ops::Expr ends, const Ints& steps);
/// The amounts before each of `axes`, then those after.
ops::Expr pad_by(ops::Expr x, const Ints& axes, ops::Expr amounts, ops::Expr fill, ops::PadMode mode);
/// Parts of these sizes, in order.
ops::Exprs split_by(ops::Expr x, int64_t axis, ops::Expr sizes);
/// One count for each axis.
ops::Expr tile_by(ops::Expr x, ops::Expr repeats);
ops::Expr range(ops::Expr start, ops::Expr limit, ops::Expr step);
/// TopK, whose `k` is one integer.
ops::Exprs top_k_by(ops::Expr x, int64_t axis, ops::Expr k, bool largest);
/// The product of the sizes on axes [begin, end), as i64[1].
ops::Expr count_between(ops::Expr x, int64_t begin, int64_t end);

}  // namespace sluice::importing
