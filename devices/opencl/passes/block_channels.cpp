#include <algorithm>

#include "core/compiler/choice.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/composite.hpp"
#include "devices/opencl/kernels/kernels.hpp"
#include "devices/opencl/passes/passes.hpp"

// An image gets its channels in blocks if a kernel on either side of it wants that, and all of them can. Such
// kernels take either form at each port, so a run of blocked layers starts and ends without a reorder. Like
// any other, a blocked value gets its strides from choose_layouts.

namespace sluice::opencl {
namespace {

bool works_on_images(const Graph& graph, const Node& node) {
  const auto fits = [&](ValueId value) {
    return graph.type(value).is_static() && graph.type(value).rank() < ops::Blocked::kRank;
  };
  return node.op.as<ops::Blocked>() == nullptr && node.outputs.size() == 1 && fits(node.outputs[0]) &&
         graph.type(node.outputs[0]).rank() == ops::Blocked::kRank - 1 && !node.inputs.empty() &&
         std::ranges::all_of(node.inputs, fits);
}

/// In blocks, the neighbouring pixels of a window lie close together, however many channels there are.
bool wants_blocks(const Graph& graph, const Node& node, const Target& target, int64_t block) {
  if (!works_on_images(graph, node)) return false;
  const int64_t channels = graph.shape(node.outputs[0])[1];
  if (channels <= block || channels % block != 0) return false;
  const std::string kernel = passes::choice_for(graph, node.op, node.inputs, target).value().kernel;
  return kernel == kDepthwiseName || kernel == kPoolName;
}

/// Whether the operand is walked pixel by pixel, as data and residuals are and weights are not.
bool is_read_as_image(const Node& node, size_t operand) {
  return operand == 0 || operand >= 3 || ops::innermost(node.op).as<ops::Conv>() == nullptr;
}

ValueMap<bool> choose_values(const Graph& graph, const Target& target, int64_t block) {
  ValueMap<bool> wanted(graph);
  ValueMap<bool> possible(graph);
  for (const Node& node : graph.nodes()) {
    const bool can = works_on_images(graph, node) &&
                     passes::runs_well(graph, ops::Blocked{{node.op}, block}, node.inputs, target);
    possible[node.outputs[0]] = can;
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      if (!can || !is_read_as_image(node, operand)) possible[node.inputs[operand]] = false;
    }
    if (wants_blocks(graph, node, target, block)) wanted[node.inputs[0]] = wanted[node.outputs[0]] = true;
  }
  for (const Terminal& output : graph.outputs()) possible[output.value] = false;
  for (const ValueId value : values_of(graph))
    wanted[value] = wanted[value] && possible[value] && graph.shape(value)[1] % block == 0;
  return wanted;
}

}  // namespace

Graph block_channels(const Graph& graph, const Target& target, int64_t block) {
  const auto wants = [&](const Node& node) { return wants_blocks(graph, node, target, block); };
  if (block == 0 || std::ranges::none_of(graph.nodes(), wants)) return graph;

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

}  // namespace sluice::opencl
