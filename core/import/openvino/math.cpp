#include <algorithm>
#include <cmath>

#include "core/graph/ops/ordering.hpp"
#include "core/import/einsum.hpp"
#include "core/import/openvino/call.hpp"

// Elementwise ops, reductions, normalisations and matrix products.

namespace sluice::openvino {
namespace {

using B = BinaryKind;
using U = UnaryKind;

/// These leave integers as they are.
template <U kKind>
Results rounded(const Call& call) {
  return is_float(call[0].element()) ? unary(kKind, call[0]) : call[0];
}

template <B kKind>
Results binary_op(const Call& call) {
  return broadcasting(kKind, call);
}

Results divide(const Call& call) {
  const Expr quotient = broadcasting(B::div, call);
  if (is_float(quotient.element()) || !call->flag("m_pythondiv", true)) return quotient;
  return (call[0] - binary(B::mod, call[0], call[1])) / call[1];
}

Results clamp_node(const Call& call) {
  const Expr x = call[0];
  if (is_float(x.element())) return clamp(x, x.scalar(call->real("min")), x.scalar(call->real("max")));
  const Expr wide = cast(x, Element::i64);
  return cast(
      clamp(wide, wide.scalar(std::ceil(call->real("min"))), wide.scalar(std::floor(call->real("max")))),
      x.element());
}

Results round_node(const Call& call) {
  if (parse_enum("mode", call->choice("mode", "half_to_even"), {"half_to_even", "half_away_from_zero"}) ==
          0 ||
      !is_float(call[0].element()))
    return rounded<U::round>(call);
  const Expr size = unary(U::abs, call[0]);
  const Expr whole = unary(U::floor, size);
  return (whole + cast(less_equal(size.scalar(0.5), size - whole), size.element())) * unary(U::sign, call[0]);
}

Results gelu(const Call& call) {
  const bool exact =
      parse_enum("approximation", call->choice("approximation_mode", "erf"), {"erf", "tanh"}) == 0;
  return exact ? unary(U::gelu, call[0]) : gelu_by_tanh(call[0]);
}

Results swish(const Call& call) {
  return call.optional(1) ? call[0] * unary(U::sigmoid, call[0] * call[1]) : unary(U::silu, call[0]);
}

/// A vector of slopes is one for each channel, if it fits them.
Results prelu(const Call& call) {
  const Expr x = call[0];
  const Expr slope = call[1];
  if (slope.constant() && slope.type().count() == 1) return unary(U::leaky_relu, x, call.const_number(1));
  const bool by_channel = slope.rank() == 1 && x.rank() >= 2 && slope.size(0) == x.size(1);
  return binary(B::prelu, x, by_channel ? along_axis(slope, 1, x.rank()) : slope);
}

Ints axes_at(const Call& call, size_t input) {
  Ints axes = call.const_ints(input);
  for (int64_t& axis : axes) axis = call[0].axis(axis);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

Expr reduction(const Call& call, ReduceKind kind, Expr x) {
  const Ints axes = axes_at(call, 1);
  return call->flag("keep_dims") ? reduce(kind, x, axes) : squeeze(reduce(kind, x, axes), axes);
}

template <ReduceKind kKind>
Results reduced(const Call& call) {
  return reduction(call, kKind, call[0]);
}

Results mean_variance_norm(const Call& call) {
  const Expr x = call[0];
  const Ints axes = call.optional(1) ? axes_at(call, 1)
                                     : call->ints("reduction_axes",
                                                  counting(call->flag("across_channels") ? 1 : 2, x.rank()));
  const double epsilon = call->real("eps");
  const bool inside =
      parse_enum("mode", call->choice("eps_mode", "inside_sqrt"), {"inside_sqrt", "outside_sqrt"}) == 0;
  const int64_t first = x.rank() - std::ssize(axes);
  const bool divides = call->flag("normalize_variance");
  if (divides && inside && !axes.empty() && axes == counting(first, x.rank()))
    return emit(Normalize{first, static_cast<float>(epsilon)}, {x});
  const Expr centred = x - reduce(ReduceKind::mean, x, axes);
  if (!divides) return centred;
  const Expr variance = reduce(ReduceKind::mean, centred * centred, axes);
  return centred / (inside ? unary(U::sqrt, variance + epsilon) : unary(U::sqrt, variance) + epsilon);
}

Results normalize_l2(const Call& call) {
  const Expr x = call[0];
  const Expr squares = reduce(ReduceKind::sum, x * x, axes_at(call, 1));
  const B guard = parse_enum("mode", call->choice("eps_mode"), {"add", "max"}) == 0 ? B::add : B::max;
  return x / unary(U::sqrt, binary(guard, squares, x.scalar(call->real("eps"))));
}

/// The first version has the data third.
Results batch_norm_node(const Call& call) {
  const size_t first = call.opset() < 5 ? 0 : 1;
  return batch_norm(call[call.opset() < 5 ? 2 : 0], call[first], call[first + 1], call[3], call[4],
                    call->real("epsilon"));
}

Results group_norm(const Call& call) {
  const Shape shape = call.input_shape(0);
  const int64_t groups = call->integer("num_groups");
  require(groups > 0 && call[0].size(1) % groups == 0, "the channels do not make {} groups", groups);
  const Expr grouped = emit(Normalize{2, static_cast<float>(call->real("epsilon"))},
                            {reshape(call[0], {shape[0], groups, -1})});
  const Expr scaled = reshape(grouped, shape) * along_axis(call[1], 1, call[0].rank());
  return scaled + along_axis(call[2], 1, call[0].rank());
}

Results response_norm(const Call& call) {
  require(axes_at(call, 1) == Ints{1}, "only normalising across channels is supported");
  return local_response_norm(call[0], call->integer("size"), call->real("alpha"), call->real("beta"),
                             call->real("bias"));
}

Results product(const Call& call) {
  const auto operand = [&](size_t input, std::string_view flag) {
    return call->flag(flag) && call[input].rank() > 1 ? swap_axes(call[input], -1, -2) : call[input];
  };
  const Expr a = operand(0, "transpose_a");
  return matmul(a, operand(1, "transpose_b"));
}

/// Inputs: queries, keys, values, and perhaps a mask and a scale.
Results attention(const Call& call) {
  require(call.inputs().size() <= 5, "attention sinks are not supported");
  const Expr queries = call[0];
  require(call[0].is_static() && call[1].is_static(), "the sizes must not depend on the data");
  const Expr scaled =
      queries * (call.optional(4) ? call[4] : queries.scalar(1 / std::sqrt(call[1].size(-1))));
  Expr scores = matmul(scaled, swap_axes(call[1], -1, -2));
  Expr mask = call.optional(3);
  if (call->flag("causal")) {
    const Expr columns = arange(scores, call[1].size(-2));
    mask = less_equal(columns, unsqueeze(arange(scores, queries.size(-2)), {1}));
  }
  if (mask)
    scores =
        scores + (is_float(mask.element()) ? mask : select(mask, scores.scalar(0), scores.scalar(-INFINITY)));
  return matmul(emit(Softmax{scores.axis(-1)}, {scores}), call[2]);
}

}  // namespace

Expr broadcasting(BinaryKind kind, const Call& call) {
  parse_enum("broadcasting rule", call->choice("auto_broadcast", "numpy"), {"numpy", "none", "explicit"});
  return binary(kind, call[0], call[1]);
}

Converters math_converters() {
  using C = const Call&;
  using R = Results;
  return {
      {"Add", binary_op<B::add>},
      {"BatchNormInference", batch_norm_node},
      {"BitwiseAnd", binary_op<B::bit_and>},
      {"BitwiseOr", binary_op<B::bit_or>},
      {"BitwiseXor", binary_op<B::bit_xor>},
      {"Ceiling", rounded<U::ceil>},
      {"Clamp", clamp_node},
      {"CumSum",
       [](C c) -> R {
         return cumulative_sum(c[0], c.optional(1) ? c.const_integer(1) : 0, c->flag("exclusive"),
                               c->flag("reverse"));
       }},
      {"Divide", divide},
      {"Einsum", [](C c) -> R { return einsum(c->text("equation"), c.inputs()); }},
      {"Elu", [](C c) -> R { return unary(U::elu, c[0], static_cast<float>(c->real("alpha")), 1); }},
      {"Equal", binary_op<B::equal>},
      {"Erf", unary_op<U::erf>},
      {"Floor", rounded<U::floor>},
      {"FloorMod", binary_op<B::mod>},
      {"GRN",
       [](C c) -> R {
         return c[0] / unary(U::sqrt, reduce(ReduceKind::sum, c[0] * c[0], {1}) + c->real("bias"));
       }},
      {"Gelu", gelu},
      {"Greater", [](C c) -> R { return less(c[1], c[0]); }},
      {"GreaterEqual", [](C c) -> R { return less_equal(c[1], c[0]); }},
      {"GroupNormalization", group_norm},
      {"HSigmoid", [](C c) -> R { return unary(U::hard_sigmoid, c[0], 1.0F / 6, 0.5F); }},
      {"HSwish", [](C c) -> R { return unary(U::hard_swish, c[0], 1.0F / 6, 0.5F); }},
      {"HardSigmoid",
       [](C c) -> R { return unary(U::hard_sigmoid, c[0], c.const_number(1), c.const_number(2)); }},
      {"IsFinite", [](C c) -> R { return less(unary(U::abs, c[0]), c[0].scalar(INFINITY)); }},
      {"IsInf",
       [](C c) -> R {
         return is_infinite(c[0], c->flag("detect_positive", true), c->flag("detect_negative", true));
       }},
      {"LRN", response_norm},
      {"Less", binary_op<B::less>},
      {"LessEqual", binary_op<B::less_equal>},
      {"LogSoftmax",
       [](C c) -> R {
         return emit(Softmax{c[0].axis(c->integer("axis", 1)), true}, {c[0]});
       }},
      {"LogicalAnd", binary_op<B::bit_and>},
      {"LogicalNot", unary_op<U::invert>},
      {"LogicalOr", binary_op<B::bit_or>},
      {"LogicalXor", binary_op<B::bit_xor>},
      {"MVN", mean_variance_norm},
      {"MatMul", product},
      {"Maximum", binary_op<B::max>},
      {"Minimum", binary_op<B::min>},
      {"Mod", binary_op<B::fmod>},
      {"Negative", unary_op<U::neg>},
      {"NormalizeL2", normalize_l2},
      {"NotEqual", [](C c) -> R { return unary(U::invert, broadcasting(B::equal, c)); }},
      {"PReLU", prelu},
      {"Power", binary_op<B::pow>},
      {"ReLU", [](C c) -> R { return relu(c[0]); }},
      {"ReduceL1", [](C c) -> R { return reduction(c, ReduceKind::sum, unary(U::abs, c[0])); }},
      {"ReduceL2", [](C c) -> R { return unary(U::sqrt, reduction(c, ReduceKind::sum, c[0] * c[0])); }},
      {"ReduceLogicalAnd", reduced<ReduceKind::min>},
      {"ReduceLogicalOr", reduced<ReduceKind::max>},
      {"ReduceMax", reduced<ReduceKind::max>},
      {"ReduceMean", reduced<ReduceKind::mean>},
      {"ReduceMin", reduced<ReduceKind::min>},
      {"ReduceProd", reduced<ReduceKind::product>},
      {"ReduceSum", reduced<ReduceKind::sum>},
      {"Round", round_node},
      {"ScaledDotProductAttention", attention},
      {"Select", [](C c) -> R { return select(c[0], c[1], c[2]); }},
      {"Selu", [](C c) -> R { return unary(U::elu, c[0], c.const_number(1), c.const_number(2)); }},
      {"SoftMax", [](C c) -> R { return emit(Softmax{c[0].axis(c->integer("axis", 1))}, {c[0]}); }},
      {"SoftPlus", unary_op<U::softplus>},
      {"SoftSign", [](C c) -> R { return c[0] / (unary(U::abs, c[0]) + 1); }},
      {"SquaredDifference",
       [](C c) -> R {
         const Expr difference = broadcasting(B::sub, c);
         return difference * difference;
       }},
      {"Swish", swish},
  };
}

}  // namespace sluice::openvino
