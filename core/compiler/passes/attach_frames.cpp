#include "core/base/error.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/elementwise.hpp"
#include "core/graph/ops/movement.hpp"

namespace sluice::passes {

Graph attach_frames(const Graph& graph, const FrameInput& frames) {
  const Terminal& input = graph.inputs().at(frames.input);
  const Type& type = graph.type(input.value);
  Graph result;
  Copier copier(graph, result);
  copier.copy_inputs();

  result.set_label(input.name);
  ValueId picture = result.add(frames.sample, {});
  if (frames.channels_last) picture = result.add(ops::Transpose{{0, 2, 3, 1}}, {picture});
  require(result.type(picture).count() == type.count(), "input '{}' is {}, but the frames are sampled to {}",
          input.name, to_string(type), to_string(result.type(picture)));
  picture = result.add(ops::Reshape{type.shape}, {picture});
  if (!is_float(type.element)) picture = result.add(ops::Unary{ops::UnaryKind::round}, {picture});
  copier.set(input.value, result.add(ops::Cast{type.element}, {picture}));

  for (const Node& node : graph.nodes()) copier.copy_node(node);
  copier.copy_outputs();
  return result;
}

}  // namespace sluice::passes
