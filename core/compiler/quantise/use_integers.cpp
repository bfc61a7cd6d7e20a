#include <algorithm>

#include "core/compiler/passes/passes.hpp"
#include "core/compiler/quantise/narrowing.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/quantize.hpp"

namespace sluice::passes {
namespace {

using ops::Expr;
using ops::Exprs;

/// Weights as i8, with f32 scales that broadcast to them.
struct Weights {
  Expr integers;
  Expr scales;
};

/// Nothing unless `value` is 8-bit constants dequantised, and perhaps transposed, that fit in i8 without
/// their zero points.
std::optional<Weights> quantised_weights(Rewriter& g, ValueId value) {
  const auto transpose = g.match<ops::Transpose>(value);
  const auto dequantize = g.match<ops::Dequantize>(transpose ? transpose.inputs[0] : value);
  if (!dequantize || !std::ranges::all_of(dequantize.inputs, [&](ValueId v) { return bool(g.constant(v)); }))
    return std::nullopt;
  const Ints order = transpose ? transpose->order : Ints{};
  const int64_t axis = dequantize->axis;
  const Exprs parts = ops::exprs(g, dequantize.inputs);
  const int64_t rank = parts[0].rank();
  if (size_of(parts[0].element()) != 1 || parts[1].element() != Element::f32 || rank < 2) return std::nullopt;
  const auto spread = [&](Expr vector) {
    return ops::along_axis(ops::reshape(vector, {-1}), vector.rank() == 0 ? 0 : axis, rank);
  };

  Weights weights{parts[0], spread(parts[1])};
  if (parts[0].element() != Element::i8 ||
      parts[2].constant().bytes().find_first_not_of('\0') != std::string_view::npos) {
    const Expr centred = ops::cast(parts[0], Element::i16) - ops::cast(spread(parts[2]), Element::i16);
    const auto fits = [](int16_t weight) { return weight >= INT8_MIN && weight <= INT8_MAX; };
    if (!std::ranges::all_of(centred.constant().as<int16_t>(), fits)) return std::nullopt;
    weights.integers = ops::cast(centred, Element::i8);
  }
  if (transpose) weights = {ops::transpose(weights.integers, order), ops::transpose(weights.scales, order)};
  return weights;
}

Values multiply(Rewriter& g, const Op& op, const Values& inputs, const Target& target) {
  const auto* conv = op.as<ops::Conv>();
  const std::optional<Quantised> data = dequantized(g, inputs[0]);
  if (!data || inputs.size() != (conv != nullptr ? 3 : 2) || !g.type(inputs[0]).is_static() ||
      g.type(inputs[0]).count() == 0 || g.type(inputs[1]).count() == 0) {
    return {};
  }
  // A depthwise layer is bound by its loads, and computes in f32 either way.
  if (conv != nullptr ? conv->groups > 1 && g.shape(inputs[1])[1] == 1 : g.type(inputs[1]).rank() != 2)
    return {};
  std::optional<Weights> weights = quantised_weights(g, inputs[1]);
  if (!weights) return {};
  if (conv == nullptr) weights = {as_filters(weights->integers), as_filters(weights->scales)};
  if (weights->scales.type().count() != weights->scales.size(0)) return {};

  const Shape filters{weights->integers.size(0)};
  const Expr bytes(g, data->value);
  const Exprs operands{conv != nullptr ? bytes : as_image(bytes), weights->integers,
                       conv != nullptr ? Expr(g, inputs[2]) : bytes.with(Tensor({Element::f32, filters})),
                       ops::broadcast(ops::reshape(weights->scales, {-1}) * data->scale, filters)};
  const Op narrow = ops::NarrowConv{conv != nullptr ? *conv : ops::Conv{pointwise_window()}, data->zero};
  if (!runs_well(g, narrow, ops::ids(operands), target)) return {};
  const Expr result = ops::emit(narrow, operands);
  return {(conv != nullptr ? result : as_matrix(result, op.infer(g.operands(inputs))[0].shape)).id()};
}

/// Parts of a concat that have scales of their own are convolved apart, and the results added.
Values multiply_parts(Rewriter& g, const ops::Conv& conv, const Values& inputs, const Target& target) {
  const auto concat = g.match<ops::Concat>(inputs[0]);
  const auto weights = g.match<ops::Dequantize>(inputs[1]);
  if (!concat || concat->axis != 1 || !weights || weights->axis != 0 || conv.groups != 1 ||
      !conv.epilogue.empty() || !g.type(inputs[0]).is_static()) {
    return {};
  }
  const Op dequantize = *weights.op;
  Exprs factors = ops::exprs(g, weights.inputs);
  const Expr integers = factors[0];
  Expr bias(g, inputs[2]);
  Expr sum;
  int64_t channel = 0;
  for (const Expr part : ops::exprs(g, concat.inputs)) {
    factors[0] = ops::slice(integers, 1, channel, part.size(1));
    channel += part.size(1);
    const Values term =
        multiply(g, conv, {part.id(), ops::emit(dequantize, factors).id(), bias.id()}, target);
    if (term.empty()) return {};
    sum = sum ? sum + Expr(g, term[0]) : Expr(g, term[0]);
    bias = bias.with(Tensor(bias.type()));
  }
  return {sum.id()};
}

/// A round trip through i8 is the same through u8, with both zero points 128 higher.
Values to_unsigned(Rewriter& g, const Op& dequantize, Values inputs) {
  auto quantize = g.match<ops::Quantize>(inputs[0]);
  if (!quantize || g.type(inputs[0]).element != Element::i8) return {};
  const Op op = *quantize.op;
  const auto raised = [&](ValueId zero) {
    return ops::cast(ops::cast({g, zero}, Element::i32) + 128, Element::u8).id();
  };
  quantize.inputs[2] = raised(quantize.inputs[2]);
  inputs[2] = raised(inputs[2]);
  inputs[0] = g.add(op, quantize.inputs);
  return {g.add(dequantize, inputs)};
}

}  // namespace

Graph use_integers(const Graph& graph, const Target& target) {
  return rewrite(graph, [&](Rewriter& g, const Op& op, const Values& inputs) -> Values {
    if (op.as<ops::Dequantize>() != nullptr) return to_unsigned(g, op, inputs);
    const auto* conv = op.as<ops::Conv>();
    if (!is_one_of<ops::Conv, ops::MatMul>(op)) return {};
    const Values whole = multiply(g, op, inputs, target);
    return whole.empty() && conv != nullptr ? multiply_parts(g, *conv, inputs, target) : whole;
  });
}

}  // namespace sluice::passes
