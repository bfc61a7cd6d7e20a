#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/quantize.hpp"

namespace sluice::passes {

Graph fold_dequantize(const Graph& graph, const Target& /*target*/) {
  return rewrite(graph, [](Rewriter& g, const Op& op, const Values& inputs) -> Values {
    if (op.as<ops::Dequantize>() == nullptr) return {};
    std::vector<Tensor> data;
    for (const ValueId input : inputs) {
      if (!g.constant(input)) return {};
      data.push_back(g.constant(input));
    }
    return {g.add_constant(op.run(data).front())};
  });
}

}  // namespace sluice::passes
