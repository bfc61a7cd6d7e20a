#include "core/compiler/choice.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"

namespace sluice::passes {
namespace {

// Unrolling multiplies nodes: past this many, loops stay loops.
constexpr size_t kMaxNodes = 200'000;

bool runs_slowly(const Graph& graph, const Op& op, const Values& inputs, const Target& target) {
  const std::optional<KernelChoice> choice = choice_for(graph, op, inputs, target);
  return choice && choice->fallback;
}

}  // namespace

Graph decompose(const Graph& graph, const Target& target) {
  Graph result = graph;
  // A decomposition may hold ops that decompose in turn, as nested loops do.
  bool changed = true;
  for (int round = 0; changed && round < kMaxNesting; ++round) {
    changed = false;
    result = rewrite(result, [&](Rewriter& g, const Op& op, const Values& inputs) {
      Values results;
      if (g.nodes().size() < kMaxNodes && runs_slowly(g, op, inputs, target)) {
        changed |= op.decompose(g, inputs, results);
      }
      return results;
    });
  }
  return result;
}

}  // namespace sluice::passes
