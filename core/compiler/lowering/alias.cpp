#include "core/compiler/lowering/lowering.hpp"

// Goes backwards through the graph, so that a concat's own location is final before its operands move into
// it: a cascade of concats then nests to any depth. An operand stays where it is, and is copied, if it is the
// caller's memory or a constant, is already inside another concat (or twice in this one), cannot be written
// there by its kernel, or would cost its other users more than the copy.

namespace sluice::passes {

void alias(Lowering& lowering) {
  constexpr int kMaxTries = 8;  // per value, since each try visits all of its users
  const Graph& graph = lowering.graph;
  ValueMap<int> tries(graph);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (lowering.role(*node) != Role::copy) continue;
    const Location result = lowering.locations[node->outputs[0]];
    const std::vector<Placement> places = lowering.destinations(*node, result.place);
    for (size_t operand = 0; operand < places.size(); ++operand) {
      const size_t bytes = graph.type(node->inputs[operand]).bytes();
      std::optional<Location> root = lowering.trace_back(node->inputs[operand], places[operand]);
      if (bytes == 0 || !root) continue;
      const ValueId value = root->owner;
      Location& location = lowering.locations[value];
      if (location.owner != value || ++tries[value] > kMaxTries ||
          !lowering.can_write(value, root->place.strides))
        continue;
      if (lowering.copied_bytes(value, root->place.strides) <
          lowering.copied_bytes(value, location.place.strides) + bytes) {
        location = {result.owner, std::move(root->place)};
      }
    }
  }
}

}  // namespace sluice::passes
