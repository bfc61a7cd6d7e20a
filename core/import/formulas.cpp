#include "core/import/formulas.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/support.hpp"

namespace sluice::importing {

using namespace ops;

namespace {

Shape picture_shape(Expr x, int64_t block) {
  require(x.rank() == 4 && block >= 1 && block <= kMaxExtent, "blocks of {} do not fit {} axes", block,
          x.rank());
  return known_shape(x);
}

}  // namespace

Shape known_shape(Expr x) {
  if (!x.is_static())
    fail("the sizes of {} depend on the data, which is not supported here", to_string(x.type()));
  return x.shape();
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
Expr gelu_by_tanh(Expr x) {
  return x * unary(UnaryKind::sigmoid, (x + x * x * x * 0.044715) * std::sqrt(8 / std::numbers::pi));
}

Expr is_infinite(Expr x, bool positive, bool negative) {
  const Expr above = equal(x, x.scalar(positive ? INFINITY : NAN));
  return binary(BinaryKind::bit_or, above, equal(x, x.scalar(negative ? -INFINITY : NAN)));
}

Expr batch_norm(Expr x, Expr scale, Expr shift, Expr mean, Expr variance, double epsilon) {
  const Element wide = compute_element(x.element());
  const Expr deviation = unary(UnaryKind::sqrt, cast(variance, wide) + epsilon);
  const Expr factor = cast(scale, wide) / deviation;
  const Expr centre = cast(mean, wide) * factor;
  const auto per_channel = [&](Expr vector) {
    return along_axis(cast(vector, x.element()), std::min<int64_t>(x.rank() - 1, 1), x.rank());
  };
  const Expr scaled = x * per_channel(factor);
  return scaled + per_channel(cast(shift, wide) - centre);
}

// The channels are pooled as if they were rows.
Expr local_response_norm(Expr x, int64_t size, double alpha, double beta, double bias) {
  require(size > 0, "the size is {}", size);
  const Window window{{size, 1}, {1, 1}, {1, 1}, {(size - 1) / 2, 0}, {size / 2, 0}};
  const Shape shape = known_shape(x);
  const Expr squares = reshape(x * x, {x.size(0), 1, x.size(1), -1});
  const Expr mean = reshape(emit(Pool{PoolKind::average_padded, window, {0, 0}}, {squares}), shape);
  const Expr base = mean * alpha + bias;
  return x / binary(BinaryKind::pow, base, x.scalar(beta));
}

int64_t scaled_size(double size) {
  require(size >= 0 && size <= kMaxExtent, "cannot resize an axis to {}", size);
  return static_cast<int64_t>(size);
}

Expr resample(Expr x, const Resampling& how, const std::vector<AxisScaling>& axes) {
  const Resize op = make_resize(how, axes);
  if (op.axes.empty()) return x;
  if (is_float(x.element()) || how.interpolation == Interpolation::nearest) return emit(op, {x});
  return cast(emit(op, {cast(x, Element::f32)}), x.element());
}

void fit_output(ConvTranspose& op, const Exprs& operands, const Shape& wanted, bool extra_after) {
  const size_t axes = axes_between(known_shape(operands[0]), 2).size();
  op.window.pad_before = op.window.pad_after = Ints(axes, 0);
  const Shape full = axes_between(Op(op).infer(operands[0].graph().operands(ids(operands)))[0].shape, 2);
  require(wanted.size() == axes && element_count(wanted) > 0, "the output shape does not fit the data");
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t total = std::max<int64_t>(full[axis] - wanted[axis], 0);
    op.window.pad_before[axis] = extra_after ? total / 2 : total - total / 2;
    op.window.pad_after[axis] = total - op.window.pad_before[axis];
    op.extra[axis] += wanted[axis] - (full[axis] - total);
  }
}

Expr depth_to_space(Expr x, int64_t block, bool blocks_first) {
  const Shape s = picture_shape(x, block);
  const int64_t channels = s[1] / (block * block);
  const Expr blocks =
      blocks_first ? transpose(reshape(x, {s[0], block, block, channels, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
                   : transpose(reshape(x, {s[0], channels, block, block, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {s[0], channels, s[2] * block, s[3] * block});
}

Expr space_to_depth(Expr x, int64_t block, bool blocks_first) {
  const Shape s = picture_shape(x, block);
  const Expr blocks = reshape(x, {s[0], s[1], s[2] / block, block, s[3] / block, block});
  return reshape(transpose(blocks, blocks_first ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4}),
                 {s[0], s[1] * block * block, s[2] / block, s[3] / block});
}

Expr reverse_sequences(Expr x, Expr lengths, int64_t time_axis, int64_t batch_axis) {
  const Shape shape = known_shape(x);
  const Expr steps = along_axis(arange(x, x.size(time_axis)), time_axis, x.rank());
  lengths = along_axis(lengths, batch_axis, x.rank());
  const Expr sources = select(less(steps, lengths), lengths - 1 - steps, steps);
  return gather_elements(x, broadcast(sources, shape), time_axis);
}

Expr one_hot(Expr indices, int64_t depth, int64_t axis, bool count_from_end) {
  require(depth > 0, "the depth is {}", depth);
  indices = unsqueeze(cast(indices, Element::i64), {axis});
  if (count_from_end)
    indices = select(less(indices, indices.scalar(0)), indices + static_cast<double>(depth), indices);
  return equal(indices, along_axis(arange(indices, depth), axis, indices.rank()));
}

}  // namespace sluice::importing
