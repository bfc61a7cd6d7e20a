#include <algorithm>
#include <numeric>

#include "core/compiler/passes/passes.hpp"
#include "core/compiler/quantise/narrowing.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/quantize.hpp"

namespace sluice::passes {
namespace {

using ops::Expr;
using ops::Exprs;

/// `(bytes - zero) * scale`. The last two have rank 0, and may be computed.
struct Data {
  Expr bytes;
  Expr scale;
  Expr zero;
};

std::optional<Data> quantised_data(Rewriter& g, ValueId value) {
  const auto dequantize = g.match<ops::Dequantize>(value);
  if (!dequantize) return std::nullopt;
  const Exprs parts = ops::exprs(g, dequantize.inputs);
  const bool fits = parts[0].element() == Element::u8 && parts[1].type() == Type{Element::f32, {}};
  return fits ? std::optional(Data{parts[0], parts[1], parts[2]}) : std::nullopt;
}

/// `(integers + offsets) * scales`. The last two are f32 and broadcast to the first, which is i8.
struct Weights {
  Expr integers;
  Expr scales;
  Expr offsets;  // may be absent
};

/// Nothing unless `value` is 8-bit constants dequantised, and perhaps transposed.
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
    if (std::ranges::all_of(centred.constant().as<int16_t>(), fits)) {
      weights.integers = ops::cast(centred, Element::i8);
    } else {
      const double middle = parts[0].element() == Element::u8 ? 128 : 0;
      weights.integers = ops::cast(ops::cast(parts[0], Element::i16) - middle, Element::i8);
      weights.offsets = (ops::cast(spread(parts[2]), Element::f32) - middle) * -1;
    }
  }
  for (Expr* part : {&weights.integers, &weights.scales, &weights.offsets}) {
    if (transpose && *part) *part = ops::transpose(*part, order);
  }
  return weights;
}

/// The sum of each filter's weights, in f32.
Expr filter_sums(Expr weights) {
  const Tensor all = weights.constant();
  std::vector<float> sums(all.shape()[0]);
  const size_t filter = all.count() / sums.size();
  const auto sum_up = [&](auto values, auto start) {
    for (size_t out = 0; out < sums.size(); ++out) {
      const auto own = values.subspan(out * filter, filter);
      sums[out] = static_cast<float>(std::accumulate(own.begin(), own.end(), start));
    }
  };
  all.element() == Element::i8 ? sum_up(all.as<int8_t>(), int64_t{0}) : sum_up(all.as<float>(), 0.0);
  return weights.with(Tensor::floats({std::ssize(sums)}, sums));
}

/// Absent if the target would rather do it in f32. `scales` are those of the weights, and `bias` may be
/// absent.
Expr integer_conv(const ops::Conv& conv, const Data& data, Expr weights, Expr scales, Expr bias,
                  const Target& target) {
  const Expr factors = ops::broadcast(ops::reshape(scales, {-1}) * data.scale, {weights.size(0)});
  const Expr excess = filter_sums(weights) * factors * ops::cast(data.zero, Element::f32);
  const Exprs operands{data.bytes, weights, bias ? bias - excess : excess * -1, factors, data.zero};
  const Op narrow = ops::NarrowConv{conv};
  return runs_well(weights.graph(), narrow, ops::ids(operands), target) ? ops::emit(narrow, operands)
                                                                        : Expr();
}

Expr dense_conv(const ops::Conv& conv, const Data& data, const Weights& weights, Expr bias,
                const Target& target) {
  if (weights.scales.type().count() != weights.scales.size(0) || (weights.offsets && conv.groups > 1))
    return {};
  const Expr result = integer_conv(conv, data, weights.integers, weights.scales, bias, target);
  if (!result || !weights.offsets) return result;
  // What the offsets add is a multiple of the sum over the window.
  Shape window = weights.integers.shape();
  window[0] = 1;
  const Expr ones =
      result.with(Op(ops::Broadcast{window}).run(std::array{Tensor::scalar(Element::i8, 1)})[0]);
  const Expr sums = integer_conv(conv, data, ones, result.scalar(1), {}, target);
  const Expr factors =
      ops::along_axis(ops::reshape(weights.offsets * weights.scales, {-1}), 1, result.rank());
  return sums ? result + sums * factors : Expr();
}

Values multiply(Rewriter& g, const Op& op, const Values& inputs, const Target& target) {
  std::optional<Data> data = quantised_data(g, inputs[0]);
  if (!data || !is_plain_product(g, op, inputs)) return {};
  std::optional<Weights> weights = quantised_weights(g, inputs[1]);
  const auto* conv = op.as<ops::Conv>();
  if (conv == nullptr) {
    if (!weights) return {};
    for (Expr* part : {&weights->integers, &weights->scales, &weights->offsets}) {
      if (*part) *part = as_filters(*part);
    }
    data->bytes = as_image(data->bytes);
    const Expr image = dense_conv({pointwise_window()}, *data, *weights, {}, target);
    return image ? Values{as_matrix(image, op.infer(g.operands(inputs))[0].shape).id()} : Values{};
  }

  const Expr bias(g, inputs[2]);
  const bool is_depthwise = conv->groups > 1 && g.shape(inputs[1])[1] == 1;
  Expr result = weights ? dense_conv(*conv, *data, *weights, bias, target) : Expr();
  if (!result && is_depthwise && (weights || g.constant(inputs[1]))) {
    // It still saves its loads, with weights in f32.
    Expr real(g, inputs[1]);
    if (weights) {
      real = ops::cast(weights->integers, Element::f32);
      real = (weights->offsets ? real + weights->offsets : real) * weights->scales;
    }
    if (real.constant()) result = integer_conv(*conv, *data, real, bias.scalar(1), bias, target);
  }
  return result ? Values{result.id()} : Values{};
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
