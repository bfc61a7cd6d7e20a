#include <unordered_map>

#include "core/base/archive.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"

namespace sluice::passes {
namespace {

// Larger constants are weights, which are seldom equal and slow to compare.
constexpr size_t kMaxComparedBytes = 256;

}  // namespace

Graph merge_duplicates(const Graph& graph, const Target& /*target*/) {
  // Only looked up, never iterated, so hash order cannot reach the result.
  std::unordered_map<std::string, ValueId> constants;
  std::unordered_map<std::string, Values> nodes;
  return rewrite(graph, [&](Rewriter& g, const Op& op, Values inputs) {
    for (ValueId& input : inputs) {
      const Tensor& constant = g.constant(input);
      if (!constant || constant.type().bytes() > kMaxComparedBytes) continue;
      Writer key;
      key.put(constant);
      input = constants.try_emplace(key.take(), input).first->second;
    }
    Writer key;
    key.put(op, inputs);
    Values& results = nodes[key.take()];
    if (results.empty()) results = g.add_node(op, inputs);
    return results;
  });
}

}  // namespace sluice::passes
