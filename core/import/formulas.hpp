#pragma once

#include "core/graph/ops/conv_transpose.hpp"
#include "core/graph/ops/expr.hpp"
#include "core/import/geometry.hpp"

// Layers that several formats have, spelled out in core ops.

namespace sluice::importing {

/// Fails if a size depends on the data.
Shape known_shape(ops::Expr x);
/// The constant 0, 1, ... `count` - 1, in the graph of `like`.
inline ops::Expr arange(ops::Expr like, int64_t count) {
  return like.with(Tensor::ints(ops::counting(0, count)));
}

ops::Expr gelu_by_tanh(ops::Expr x);
ops::Expr is_infinite(ops::Expr x, bool positive, bool negative);
ops::Expr batch_norm(ops::Expr x, ops::Expr scale, ops::Expr shift, ops::Expr mean, ops::Expr variance,
                     double epsilon);
/// Across `size` channels.
ops::Expr local_response_norm(ops::Expr x, int64_t size, double alpha, double beta, double bias);

/// Rounds down. Fails if that is absurd.
int64_t scaled_size(double size);
/// For integers too.
ops::Expr resample(ops::Expr x, const Resampling& how, const std::vector<AxisScaling>& axes);

/// Sets the pads to whatever gives the spatial sizes `wanted`. An odd element goes after if `extra_after`.
void fit_output(ops::ConvTranspose& op, const ops::Exprs& operands, const Shape& wanted, bool extra_after);

// With `blocks_first`, the position within a block varies more slowly along the channels than the channel
// does.
ops::Expr depth_to_space(ops::Expr x, int64_t block, bool blocks_first);
ops::Expr space_to_depth(ops::Expr x, int64_t block, bool blocks_first);

/// Booleans, with a new `axis` of size `depth`. Negative indices match nothing, unless they `count_from_end`.
ops::Expr one_hot(ops::Expr indices, int64_t depth, int64_t axis, bool count_from_end);

/// Reverses the first `lengths` (i64) steps of each sequence.
ops::Expr reverse_sequences(ops::Expr x, ops::Expr lengths, int64_t time_axis, int64_t batch_axis);

}  // namespace sluice::importing
