#include "core/compiler/passes/passes.hpp"
#include "core/compiler/quantise/narrowing.hpp"
#include "core/graph/ops/attention.hpp"

// What is rounded to 16 bits is the operands of products. Sums and all elementwise work stay in f32.

namespace sluice::passes {
namespace {

using ops::Expr;
using ops::Exprs;

Values narrow_attention(Rewriter& g, ops::Attention attention, Values inputs, Element half,
                        const Target& target) {
  if (half != Element::bf16 || g.type(inputs[0]).element != Element::f32) return {};
  for (ValueId& operand : std::span(inputs).first(ops::Attention::kFirstExtra))
    operand = ops::cast({g, operand}, half).id();
  attention.weights.steps.push_back({ops::StepKind::convert, half});
  return runs_well(g, attention, inputs, target) ? Values{g.add(attention, inputs)} : Values{};
}

Values narrow_product(Rewriter& g, const Op& op, const Values& inputs, Element half, const Target& target) {
  if (const auto* attention = op.as<ops::Attention>())
    return narrow_attention(g, *attention, inputs, half, target);
  const auto* conv = op.as<ops::Conv>();
  if (!is_one_of<ops::Conv, ops::MatMul>(op) || !is_plain_product(g, op, inputs) || !g.constant(inputs[1]) ||
      g.type(inputs[1]).element != Element::f32)
    return {};
  const Expr data = ops::cast({g, inputs[0]}, half);
  const Expr weights = conv != nullptr ? Expr(g, inputs[1]) : as_filters({g, inputs[1]});
  const Expr bias =
      conv != nullptr ? Expr(g, inputs[2]) : data.with(Tensor({Element::f32, {weights.size(0)}}));
  // A depthwise layer has no sums long enough for narrow products to pay.
  const bool is_depthwise = conv != nullptr && conv->groups > 1 && weights.size(1) == 1;
  const Exprs operands{conv != nullptr ? data : as_image(data),
                       is_depthwise ? weights : ops::cast(weights, half), bias,
                       ops::broadcast(bias.scalar(1), bias.shape()), data.with(Tensor({Element::u8, {}}))};
  const Op narrow = ops::NarrowConv{conv != nullptr ? *conv : ops::Conv{pointwise_window()}};
  if (!runs_well(g, narrow, ops::ids(operands), target)) return {};
  const Expr result = ops::emit(narrow, operands);
  return {(conv != nullptr ? result : as_matrix(result, op.infer(g.operands(inputs))[0].shape)).id()};
}

/// The results of convolutions, and what is computed from them while they stay images.
ValueMap<bool> feature_maps(const Graph& graph) {
  ValueMap<bool> found(graph);
  for (const Node& node : graph.nodes()) {
    const bool follows = (node.op.locality() != Locality::none || only_picks(node)) &&
                         std::ranges::any_of(node.inputs, [&](ValueId input) { return found[input]; });
    found[node.outputs[0]] =
        graph.type(node.outputs[0]).rank() >= 4 && (ops::conv_of(node.op) != nullptr || follows);
  }
  for (const Terminal& output : graph.outputs()) found[output.value] = false;
  return found;
}

/// Rounds each value once, where it is computed, and moves the rounded one. A feature map's other users read
/// that too, so that it is stored only once. Anything else may be a coordinate, which needs its digits.
Graph round_at_sources(const Graph& graph, Element half) {
  constexpr int64_t kLeastChannels = 8;
  const auto rounds = [&](const Node& node) {
    return node.op.as<ops::Cast>() != nullptr && graph.type(node.outputs[0]).element == half &&
           graph.type(node.inputs[0]).element == Element::f32;
  };
  const ValueMap<bool> is_feature = feature_maps(graph);
  const auto is_narrow_layer = [&](ValueId value) {
    return is_feature[value] && graph.producer(value)->op.as<ops::NarrowConv>() != nullptr;
  };
  ValueMap<bool> wanted(graph);
  for (const Node& node : graph.nodes()) {
    if (rounds(node)) wanted[node.inputs[0]] = true;
    // Of two layers that are summed, the later adds the earlier's result, which is then stored.
    if (node.op.as<ops::Binary>() != nullptr && is_narrow_layer(node.inputs[0]) &&
        is_narrow_layer(node.inputs[1]))
      wanted[std::min(node.inputs[0], node.inputs[1])] = true;
  }
  mark_picked_from(graph, wanted);

  Graph result;
  Copier copier(graph, result);
  ValueMap<std::optional<ValueId>> narrow(graph);
  const auto rounded = [&](ValueId value) {
    if (!narrow[value]) narrow[value] = ops::cast({result, copier.lookup(value)}, half).id();
    return *narrow[value];
  };
  copier.copy_inputs();
  for (const Node& node : graph.nodes()) {
    const ValueId value = node.outputs[0];
    copier.copy_node(node);
    if (rounds(node)) copier.set(value, rounded(node.inputs[0]));
    if (!wanted[value]) continue;
    if (only_picks(node)) {
      Values inputs = node.inputs;
      std::ranges::transform(inputs, inputs.begin(), rounded);
      narrow[value] = result.add(node.op, inputs);
    }
    const Expr stored(result, rounded(value));
    if (is_feature[value] && stored.size(1) >= kLeastChannels)
      copier.set(value, ops::cast(stored, Element::f32).id());
  }
  copier.copy_outputs();
  return canonical(result);
}

Graph use_halves(const Graph& graph, Element half, const Target& target) {
  const auto rule = [&](Rewriter& g, const Op& op, const Values& inputs) {
    return narrow_product(g, op, inputs, half, target);
  };
  return round_at_sources(rewrite(graph, rule), half);
}

}  // namespace

Graph use_bf16(const Graph& graph, const Target& target) { return use_halves(graph, Element::bf16, target); }

Graph multiply_f16(const Graph& graph, const Target& target) {
  return use_halves(graph, Element::f16, target);
}

}  // namespace sluice::passes
