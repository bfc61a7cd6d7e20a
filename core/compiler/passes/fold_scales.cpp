#include <cmath>

#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/spatial.hpp"

namespace sluice::passes {
namespace {

using ops::BinaryKind;

/// `x * factors[channel]`, or `x + factors[channel]`.
struct ChannelOp {
  ValueId x{};
  bool multiplies = false;
  std::vector<float> factors;
};

std::optional<ChannelOp> as_channel_op(const Rewriter& g, BinaryKind kind, const Values& inputs) {
  const bool commutes = kind == BinaryKind::add || kind == BinaryKind::mul;
  if (!commutes && kind != BinaryKind::sub && kind != BinaryKind::div) return std::nullopt;
  const size_t side = commutes && g.constant(inputs[0]) ? 0 : 1;
  const Tensor& constant = g.constant(inputs[side]);
  const Shape& shape = g.shape(inputs[1 - side]);
  if (!constant || constant.element() != Element::f32 || shape.size() < 3 || shape[1] == kDynamic ||
      constant.shape().size() > shape.size()) {
    return std::nullopt;
  }
  Shape aligned = constant.shape();
  aligned.insert(aligned.begin(), shape.size() - aligned.size(), 1);
  if (constant.count() != 1 && (aligned[1] != shape[1] || constant.count() != shape[1])) return std::nullopt;

  ChannelOp found{inputs[1 - side], kind == BinaryKind::mul || kind == BinaryKind::div, constant.to_floats()};
  if (constant.count() == 1) found.factors.assign(shape[1], constant.as<float>()[0]);
  for (float& factor : found.factors) {
    if (kind == BinaryKind::sub) factor = -factor;
    if (kind == BinaryKind::div) factor = 1 / factor;
    if (!std::isfinite(factor)) return std::nullopt;
  }
  return found;
}

bool has_own_weights(const Rewriter& g, const ops::Conv& conv, const Values& inputs) {
  return conv.epilogue.empty() && g.constant(inputs[1]) && g.constant(inputs[2]) &&
         g.type(inputs[1]).element == Element::f32 && g.type(inputs[1]).count() != 0;
}

/// Replaces a constant by a copy that may be changed.
std::span<float> edit(Rewriter& g, ValueId& value) {
  const Tensor copy = Tensor::copy_of(g.type(value), g.constant(value).data());
  value = g.add_constant(copy);
  return copy.as<float>();
}

Values fold_after(Rewriter& g, const ChannelOp& after) {
  const auto conv = g.match_single_use<ops::Conv>(after.x);
  if (!conv || !has_own_weights(g, *conv.op, conv.inputs)) return {};
  Node node = *g.producer(after.x);
  const std::span<float> bias = edit(g, node.inputs[2]);
  for (size_t out = 0; out < bias.size(); ++out) {
    bias[out] = after.multiplies ? bias[out] * after.factors[out] : bias[out] + after.factors[out];
  }
  if (after.multiplies) {
    const std::span<float> weights = edit(g, node.inputs[1]);
    const size_t filter = weights.size() / bias.size();
    for (size_t out = 0; out < bias.size(); ++out) {
      for (float& weight : weights.subspan(out * filter, filter)) weight *= after.factors[out];
    }
  }
  g.set_label(node.label);
  return {g.add(node.op, node.inputs)};
}

/// Absorbs the op in front of a convolution, if it can. A shift cannot cross zero padding, since the
/// padding would have to shift with it.
bool fold_before(Rewriter& g, const ops::Conv& conv, Values& inputs) {
  const auto binary = g.match_single_use<ops::Binary>(inputs[0]);
  const std::optional<ChannelOp> before =
      binary ? as_channel_op(g, binary->kind, binary.inputs) : std::nullopt;
  if (!before || (!before->multiplies && is_padded(conv.window))) return false;
  const Shape shape = g.shape(inputs[1]);
  const int64_t taps = element_count(shape) / (shape[0] * shape[1]);
  float* weight = edit(g, inputs[1]).data();
  const std::span<float> bias = edit(g, inputs[2]);
  for (int64_t out = 0; out < shape[0]; ++out) {
    const float* factors = before->factors.data() + out / (shape[0] / conv.groups) * shape[1];
    double shift = 0;
    for (int64_t i = 0; i < shape[1] * taps; ++i, ++weight) {
      if (before->multiplies) {
        *weight *= factors[i / taps];
      } else {
        shift += double{*weight} * factors[i / taps];
      }
    }
    bias[out] += static_cast<float>(shift);
  }
  inputs[0] = before->x;
  return true;
}

Values fold(Rewriter& g, const Op& op, Values inputs) {
  if (const auto* binary = op.as<ops::Binary>()) {
    const std::optional<ChannelOp> after = as_channel_op(g, binary->kind, inputs);
    return after ? fold_after(g, *after) : Values{};
  }
  const auto* conv = op.as<ops::Conv>();
  if (conv == nullptr || !has_own_weights(g, *conv, inputs)) return {};
  while (fold_before(g, *conv, inputs)) {
  }
  return {g.add(op, inputs)};
}

}  // namespace

Graph fold_scales(const Graph& graph, const Target& /*target*/) { return rewrite(graph, fold); }

}  // namespace sluice::passes
