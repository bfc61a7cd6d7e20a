#include "core/compiler/choice.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/composite.hpp"
#include "devices/opencl/passes/passes.hpp"

namespace sluice::opencl {

Graph fuse_separable(const Graph& graph, const Target& target) {
  return rewrite(graph, [&](Rewriter& g, const Op& op, const Values& inputs) -> Values {
    const auto* second = op.as<ops::Conv>();
    if (second == nullptr || second->window.size.size() != 2 || !is_pointwise(*second)) return {};
    const auto first = g.match_single_use<ops::Conv>(inputs[0]);
    if (!first || first.inputs.size() != 3 || first->groups != g.shape(inputs[0])[1] ||
        first->groups != g.shape(first.inputs[0])[1]) {
      return {};
    }
    const Op both = ops::Separable{*first.op, second->epilogue};
    Values operands = inputs;
    operands[0] = first.inputs[0];
    operands.insert(operands.end(), first.inputs.begin() + 1, first.inputs.end());
    return passes::runs_well(g, both, operands, target) ? Values{g.add(both, operands)} : Values{};
  });
}

}  // namespace sluice::opencl
