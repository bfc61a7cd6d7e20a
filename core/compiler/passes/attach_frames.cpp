#include "core/base/error.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/elementwise.hpp"
#include "core/graph/ops/movement.hpp"

namespace sluice::passes {

Graph attach_frames(const Graph& graph, const FrameInput& frames) {
  std::vector<uint32_t> fed{frames.input};
  fed.insert(fed.end(), frames.later_inputs.begin(), frames.later_inputs.end());
  Graph result;
  Copier copier(graph, result);
  copier.copy_inputs();

  result.set_label(graph.inputs().at(frames.input).name);
  const ValueId pictures = result.add(frames.sample, {});
  Shape one = result.type(pictures).shape;
  one[0] = 1;
  for (int64_t index = 0; index < std::ssize(fed); ++index) {
    const Terminal& input = graph.inputs().at(fed[index]);
    const Type& type = graph.type(input.value);
    ValueId picture = pictures;
    if (fed.size() > 1) picture = result.add(ops::Slice{{index, 0, 0, 0}, {1, 1, 1, 1}, one}, {picture});
    if (!frames.clip_order.empty()) {
      picture = result.add(ops::Transpose{frames.clip_order}, {picture});
    } else if (frames.channels_last) {
      picture = result.add(ops::Transpose{{0, 2, 3, 1}}, {picture});
    }
    require(result.type(picture).count() == type.count(),
            "input '{}' is {}, but the frames are sampled to {}", input.name, to_string(type),
            to_string(result.type(picture)));
    picture = result.add(ops::Reshape{type.shape}, {picture});
    if (!is_float(type.element)) picture = result.add(ops::Unary{ops::UnaryKind::round}, {picture});
    copier.set(input.value, result.add(ops::Cast{type.element}, {picture}));
  }

  for (const Node& node : graph.nodes()) copier.copy_node(node);
  copier.copy_outputs();
  return result;
}

}  // namespace sluice::passes
