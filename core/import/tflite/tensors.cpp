#include "core/import/shapes.hpp"
#include "core/import/tflite/call.hpp"

// Ops that shape, join, pad and make tensors.

namespace sluice::tflite {
namespace {

/// The sizes are a vector in input 1. Old files have them among the options, where [0] means a scalar.
Results reshape_op(const Call& call) {
  if (call.optional(1) && call[1].rank() == 1) return reshape_to(call[0], call[1], false);
  const Shape shape = ints_of(call.options<schema::ReshapeOptions>().new_shape());
  return reshape(call[0], shape == Shape{0} ? Shape{} : shape);
}

Results squeeze_op(const Call& call) {
  Ints axes = ints_of(call.options<schema::SqueezeOptions>().axes());
  if (axes.empty()) {
    const Shape shape = known_shape(call[0]);
    axes = counting(0, call[0].rank());
    std::erase_if(axes, [&](int64_t axis) { return shape[axis] != 1; });
  }
  return squeeze(call[0], axes);
}

Results concatenation(const Call& call) {
  const auto& options = call.options<schema::ConcatenationOptions>();
  Exprs parts;
  for (size_t i = 0; i < call.inputs().size(); ++i) parts.push_back(call[i]);
  const WorkingOrder order(parts);
  for (Expr& part : parts) part = order.enter(part);
  return order.leave(activate(concat(parts, order.axis(options.axis())), options.activation()));
}

Results pack(const Call& call) {
  const int64_t axis = call.options<schema::PackOptions>().axis();
  Exprs parts;
  for (size_t i = 0; i < call.inputs().size(); ++i) parts.push_back(unsqueeze(call[i], {axis}));
  return concat(parts, axis);
}

/// Input 1 has a row for each axis: the amount before, and that after.
Expr padded(const Call& call, Expr fill, PadMode mode) {
  // A picture is usually padded for a convolution, which can only take the padding over in its own order.
  const Expr data = call[0].rank() == 4 ? channels_last(channels_first(call[0])) : call[0];
  const WorkingOrder order({data});
  const Expr x = order.enter(data);
  return order.leave(pad_by(x, order.axes(counting(0, x.rank())), transpose(call[1], {1, 0}), fill, mode));
}

Results pad_op(const Call& call) {
  return padded(call, call.optional(2) ? reshape(call[2], {}) : call[0].scalar(0), PadMode::constant);
}

Results mirror_pad(const Call& call) {
  const bool reflects = call.options<schema::MirrorPadOptions>().mode() == schema::MirrorMode::REFLECT;
  return padded(call, call[0].scalar(0), reflects ? PadMode::reflect : PadMode::symmetric);
}

Results zeros_like(const Call& call) {
  const Expr zero = call[0].scalar(0);
  return expand_to(zero, shape_of(call[0]));
}

Results broadcast_args(const Call& call) {
  const Shape first = call.const_shape(0);
  return call.constant(Tensor::ints(broadcast_shapes(first, call.const_shape(1))));
}

Results one_hot_op(const Call& call) {
  const int64_t axis = call.options<schema::OneHotOptions>().axis();
  return select(one_hot(call[0], call.const_integer(1), axis, false), call[2], call[3]);
}

/// `others`, with the vectors of `diagonals` on the diagonals of its matrices.
Expr with_diagonals(Expr others, Expr diagonals, int64_t rows, int64_t columns) {
  const Expr row_numbers = unsqueeze(arange(others, rows), {1});
  const Expr on_diagonal = equal(row_numbers, arange(others, columns));
  return select(on_diagonal, unsqueeze(diagonals, {rows <= columns ? -1 : -2}), others);
}

Results matrix_diag(const Call& call) {
  return with_diagonals(call[0].scalar(0), call[0], call[0].size(-1), call[0].size(-1));
}

Results matrix_set_diag(const Call& call) {
  return with_diagonals(call[0], call[1], call[0].size(-2), call[0].size(-1));
}

}  // namespace

Converters tensor_converters() {
  return {
      {"BROADCAST_ARGS", broadcast_args},
      {"BROADCAST_TO", [](const Call& c) -> Results { return expand_to(c[0], c[1]); }},
      {"CONCATENATION", concatenation},
      {"EXPAND_DIMS", [](const Call& c) -> Results { return unsqueeze(c[0], {c.const_integer(1)}); }},
      {"FILL", [](const Call& c) -> Results { return expand_to(c[1], c[0]); }},
      {"MATRIX_DIAG", matrix_diag},
      {"MATRIX_SET_DIAG", matrix_set_diag},
      {"MIRROR_PAD", mirror_pad},
      {"ONE_HOT", one_hot_op},
      {"PACK", pack},
      {"PAD", pad_op},
      {"PADV2", pad_op},
      {"RANGE", [](const Call& c) -> Results { return range(c[0], c[1], c[2]); }},
      {"RANK", [](const Call& c) -> Results { return c.constant(Tensor::ints({c[0].rank()}).reshaped({})); }},
      {"RESHAPE", reshape_op},
      {"SHAPE", [](const Call& c) -> Results { return shape_of(c[0]); }},
      {"SQUEEZE", squeeze_op},
      {"TILE", [](const Call& c) -> Results { return tile_by(c[0], c[1]); }},
      {"TRANSPOSE", [](const Call& c) -> Results { return permute(c[0], c.const_ints(1)); }},
      {"ZEROS_LIKE", zeros_like},
  };
}

}  // namespace sluice::tflite
