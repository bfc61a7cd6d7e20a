#include <algorithm>

#include "core/compiler/choice.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/composite.hpp"

// An image gets its channels in blocks if a kernel on either side of it wants that, and all of them can. Such
// kernels take either form at each port, so a run of blocked layers starts and ends without a reorder. Like
// any other, a blocked value gets its strides from choose_layouts.

namespace sluice::passes {
namespace {

bool works_on_images(const Graph& graph, const Node& node) {
  const auto fits = [&](ValueId value) {
    return graph.type(value).is_static() && graph.type(value).rank() < ops::Blocked::kRank;
  };
  return node.op.as<ops::Blocked>() == nullptr && node.outputs.size() == 1 && fits(node.outputs[0]) &&
         graph.type(node.outputs[0]).rank() == ops::Blocked::kRank - 1 && !node.inputs.empty() &&
         std::ranges::all_of(node.inputs, fits);
}

int64_t wish_of(const Graph& graph, const Node& node, const Target& target) {
  if (!works_on_images(graph, node)) return 0;
  return target.channel_block({node.op, graph.operands(node.inputs), {&graph.type(node.outputs[0]), 1}});
}

bool takes_blocks(const Graph& graph, const Node& node, const Target& target, int64_t block) {
  const std::optional<KernelChoice> choice =
      works_on_images(graph, node) ? choice_for(graph, ops::Blocked{{node.op}, block}, node.inputs, target)
                                   : std::nullopt;
  return choice && !choice->fallback;
}

/// Whether the operand is walked pixel by pixel, as data and residuals are and weights are not.
bool is_read_as_image(const Node& node, size_t operand) {
  return operand == 0 || operand >= 3 || ops::innermost(node.op).as<ops::Conv>() == nullptr;
}

ValueMap<bool> choose_values(const Graph& graph, const Target& target, int64_t block) {
  ValueMap<bool> wanted(graph);
  ValueMap<bool> possible(graph);
  for (const Node& node : graph.nodes()) {
    const bool can = takes_blocks(graph, node, target, block);
    possible[node.outputs[0]] = can;
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      if (!can || !is_read_as_image(node, operand)) possible[node.inputs[operand]] = false;
    }
    if (wish_of(graph, node, target) == block) wanted[node.inputs[0]] = wanted[node.outputs[0]] = true;
  }
  for (const Terminal& output : graph.outputs()) possible[output.value] = false;
  for (size_t index = 0; index < graph.value_count(); ++index) {
    const auto value = static_cast<ValueId>(index);
    wanted[value] = wanted[value] && possible[value] && graph.shape(value)[1] % block == 0;
  }
  return wanted;
}

}  // namespace

Graph block_channels(const Graph& graph, const Target& target) {
  int64_t block = 0;
  for (auto node = graph.nodes().begin(); block == 0 && node != graph.nodes().end(); ++node)
    block = wish_of(graph, *node, target);
  if (block == 0) return graph;

  const ValueMap<bool> blocked = choose_values(graph, target, block);
  const auto is_blocked = [&](ValueId value) { return blocked[value]; };
  Graph result;
  Copier copier(graph, result);
  copier.copy_inputs();
  for (Node node : graph.nodes()) {
    if (is_blocked(node.outputs[0]) || std::ranges::any_of(node.inputs, is_blocked))
      node.op = ops::Blocked{{node.op}, block, is_blocked(node.outputs[0])};
    copier.copy_node(node);
  }
  copier.copy_outputs();
  return result;
}

}  // namespace sluice::passes
