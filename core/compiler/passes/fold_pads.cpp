#include "core/compiler/passes/fold_pads.hpp"

#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/movement.hpp"

namespace sluice::passes {

std::optional<ops::Conv> with_padding_of(const Graph& graph, ValueId data, ops::Conv conv) {
  const Node* node = graph.producer(data);
  const auto* pad = node != nullptr ? node->op.as<ops::Pad>() : nullptr;
  if (pad == nullptr || pad->mode != ops::PadMode::constant) return std::nullopt;
  const Tensor& fill = graph.constant(node->inputs[1]);
  if (!fill || fill.element() != Element::f32 || fill.as<float>()[0] != 0) return std::nullopt;
  for (size_t axis = 0; axis < pad->before.size(); ++axis) {
    const int64_t before = pad->before[axis];
    const int64_t after = pad->after[axis];
    if (before == 0 && after == 0) continue;
    if (axis < 2 || before < 0 || after < 0) return std::nullopt;
    conv.window.pad_before[axis - 2] += before;
    conv.window.pad_after[axis - 2] += after;
  }
  return conv;
}

Graph fold_pads(const Graph& graph, const Target& /*target*/) {
  return rewrite(graph, [](Rewriter& g, const Op& op, Values inputs) -> Values {
    const auto* conv = op.as<ops::Conv>();
    const std::optional<ops::Conv> padded =
        conv != nullptr ? with_padding_of(g, inputs[0], *conv) : std::nullopt;
    if (!padded) return {};
    inputs[0] = g.producer(inputs[0])->inputs[0];
    return {g.add(*padded, inputs)};
  });
}

}  // namespace sluice::passes
