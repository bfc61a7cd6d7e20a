#include "core/compiler/passes/passes.hpp"
#include "core/compiler/quantise/narrowing.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/quantize.hpp"

namespace sluice::passes {

Graph delay_dequantize(const Graph& graph, const Target& target) {
  return rewrite(graph, [&](Rewriter& g, const Op& op, const Values& inputs) -> Values {
    const auto* pool = op.as<ops::Pool>();
    if (pool != nullptr ? pool->kind != ops::PoolKind::max : op.as<ops::Concat>() == nullptr) return {};
    const std::optional<Quantised> first = dequantized(g, inputs[0]);
    Values bytes;
    for (const ValueId input : inputs) {
      const std::optional<Quantised> each = dequantized(g, input);
      if (!first || !each || each->scale != first->scale || each->zero != first->zero) return {};
      bytes.push_back(each->value);
    }
    if (pool != nullptr && !runs_well(g, op, bytes, target)) return {};
    Node dequantize = *g.producer(inputs[0]);
    dequantize.inputs[0] = g.add(op, bytes);
    return {g.add(dequantize.op, dequantize.inputs)};
  });
}

}  // namespace sluice::passes
