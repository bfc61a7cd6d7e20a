#include "core/graph/ops/indexing.hpp"

#include "core/graph/ops/ordering.hpp"
#include "core/import/onnx/call.hpp"
#include "core/import/shapes.hpp"

// Ops that take or give indices.

namespace sluice::onnx {
namespace {

std::optional<BinaryKind> read_reduction(const Call& call) {
  using enum BinaryKind;
  constexpr std::array<std::optional<BinaryKind>, 5> kKinds{std::nullopt, add, mul, min, max};
  return kKinds.at(
      parse_enum("reduction", call.text("reduction", "none"), {"none", "add", "mul", "min", "max"}));
}

Results scatter(const Call& call) {
  return scatter_elements(call[0], call[1], call[2], call.integer("axis", 0), read_reduction(call));
}

/// 0, 1, 2... along one axis of `x`.
Expr positions(Expr x, int64_t axis) {
  return along_axis(arange(x, known_shape(x)[x.axis(axis)]), axis, x.rank());
}

Results top_k_node(const Call& call) {
  const Expr k = call.opset() < 10 ? call.constant(Tensor::ints({call.integer("k")})) : call[1];
  return top_k_by(call[0], call.integer("axis", -1), k, call.flag("largest", true));
}

template <bool kLargest>
Results arg_extreme(const Call& call) {
  const int64_t axis = call.integer("axis", 0);
  const Expr indices = arg_reduce(call[0], axis, kLargest, call.flag("select_last_index"));
  return call.flag("keepdims", true) ? indices : squeeze(indices, {axis});
}

/// Before opset 13, all the axes from `axis` on count as one.
Results hardmax(const Call& call) {
  const Shape shape = known_shape(call[0]);
  const int64_t axis = call[0].axis(call.integer("axis", call.opset() < 13 ? 1 : -1));
  const Expr x = call.opset() < 13 ? reshape(call[0], joined(axes_between(shape, 0, axis), {-1})) : call[0];
  return reshape(cast(equal(arg_reduce(x, axis), positions(x, axis)), x.element()), shape);
}

template <bool kProduct>
Results cumulate(const Call& call) {
  const int64_t axis = call[0].axis(call.const_integer(1));
  return emit(Cumulate{axis, kProduct, call.flag("exclusive"), call.flag("reverse")}, {call[0]});
}

Results one_hot_node(const Call& call) {
  const Expr chosen = one_hot(call[0], call.const_integer(1), call.integer("axis", -1), true);
  const Expr values = reshape(call[2], {2});
  return select(chosen, slice(values, 0, 1, 1), slice(values, 0, 0, 1));
}

Results reverse_sequence(const Call& call) {
  return reverse_sequences(call[0], call[1], call.integer("time_axis", 0), call.integer("batch_axis", 1));
}

Results tensor_scatter(const Call& call) {
  const Expr cache = call[0];
  const Expr update = call[1];
  const int64_t axis = cache.axis(call.integer("axis", -2));
  Expr targets = positions(update, axis);
  if (call.optional(2)) targets = targets + along_axis(call[2], 0, update.rank());
  if (parse_enum("mode", call.text("mode", "linear"), {"linear", "circular"}) == 1)
    targets = binary(BinaryKind::mod, targets, targets.scalar(static_cast<double>(known_shape(cache)[axis])));
  return scatter_elements(cache, broadcast(targets, update.shape()), update, axis);
}

}  // namespace

Converters indexing_converters() {
  using C = const Call&;
  using R = Results;
  return {
      {"ArgMax", arg_extreme<true>},
      {"ArgMin", arg_extreme<false>},
      {"CumProd", cumulate<true>},
      {"CumSum", cumulate<false>},
      {"Gather", [](C c) -> R { return gather(c[0], c[1], c.integer("axis", 0)); }},
      {"GatherElements", [](C c) -> R { return gather_elements(c[0], c[1], c.integer("axis", 0)); }},
      {"GatherND", [](C c) -> R { return gather_nd(c[0], c[1], c.integer("batch_dims", 0)); }},
      {"Hardmax", hardmax},
      {"OneHot", one_hot_node},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter},
      {"ScatterElements", scatter},
      {"ScatterND", [](C c) -> R { return scatter_nd(c[0], c[1], c[2], read_reduction(c)); }},
      {"TensorScatter", tensor_scatter},
      {"TopK", top_k_node},
  };
}

}  // namespace sluice::onnx
