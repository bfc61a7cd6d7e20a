#include "core/compiler/lowering/lowering.hpp"

// Backwards through the graph, so that a gather's own home is final before its operands move into it:
// a cascade of concats then nests to any depth. An operand stays where it is, and is copied, if it is the
// caller's memory or a constant, already lies in another gather (or twice in this one), cannot be written
// there by its kernel, or would cost its other users more than the copy.

namespace sluice::passes {

void alias(Lowering& lowering) {
  constexpr int kMaxTries = 8;  // per value, since each try visits all of its users
  const Graph& graph = lowering.graph;
  ValueMap<int> tries(graph);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (lowering.role(*node) != Role::gather) continue;
    const Home result = lowering.homes[node->outputs[0]];
    const std::vector<Placement> places = lowering.destinations(*node, result.place);
    for (size_t operand = 0; operand < places.size(); ++operand) {
      const size_t bytes = graph.type(node->inputs[operand]).bytes();
      std::optional<Home> root = lowering.trace_back(node->inputs[operand], places[operand]);
      if (bytes == 0 || !root) continue;
      const ValueId value = root->owner;
      Home& home = lowering.homes[value];
      if (home.owner != value || ++tries[value] > kMaxTries ||
          !lowering.can_write(value, root->place.strides))
        continue;
      if (lowering.copied_bytes(value, root->place.strides) <
          lowering.copied_bytes(value, home.place.strides) + bytes) {
        home = {result.owner, std::move(root->place)};
      }
    }
  }
}

}  // namespace sluice::passes
