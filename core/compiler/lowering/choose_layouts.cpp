#include <algorithm>

#include "core/compiler/lowering/lowering.hpp"
#include "core/graph/ops/movement.hpp"

// One sweep in topological order. A result first gets the axis order that its kernel requires, or its
// operand's if the kernel takes any. If the value's users would then need reorders, the orders that they want
// are tried too, and the one that copies the fewest bytes wins.

namespace sluice::passes {
namespace {

constexpr size_t kMaxAlternatives = 4;

class LayoutChooser {
 public:
  explicit LayoutChooser(Lowering& lowering) : lowering_(lowering), graph_(lowering.graph) {}

  void visit(const Node& node) {
    if (lowering_.role(node) == Role::view) {
      const ValueId input = node.inputs[0];
      if (auto place = view_result(node.op, graph_.shape(input), {0, strides(input)})) {
        lowering_.locations[node.outputs[0]].place.strides = std::move(place->strides);
        return;
      }
      lowering_.roles[lowering_.index(node)] = Role::copy;
    }
    for (size_t result = 0; result < node.outputs.size(); ++result) {
      const ValueId value = node.outputs[result];
      Ints order = inherited_order(node, value);
      if (lowering_.role(node) == Role::compute) order = lowering_.ports(node).outputs[result].adapt(order);
      const Ints inherited = strides_for(graph_.shape(value), order);
      lowering_.locations[value].place.strides =
          lowering_.keeps_order(node) ? inherited : cheapest(node, value, inherited);
    }
  }

 private:
  [[nodiscard]] const Ints& strides(ValueId value) const { return lowering_.locations[value].place.strides; }

  /// The order of the largest operand that is shaped like the result, for kernels that do not care.
  [[nodiscard]] Ints inherited_order(const Node& node, ValueId value) const {
    const Shape& shape = graph_.shape(value);
    const bool joins = node.op.as<ops::Concat>() != nullptr;
    const bool free =
        lowering_.role(node) == Role::compute && lowering_.ports(node).outputs[0].dense_axes.empty();
    Ints order = plain_order(shape.size());
    int64_t largest = 0;
    for (const ValueId input : node.inputs) {
      const Type& type = graph_.type(input);
      if (graph_.constant(input) || type.count() <= largest || !(joins || (free && type.shape == shape)))
        continue;
      if (std::ranges::count(strides(input), 0) != 0) continue;
      largest = type.count();
      order = order_of(type.shape, strides(input));
    }
    return order;
  }

  [[nodiscard]] size_t cost(const Node& node, ValueId value, const Ints& candidate) const {
    size_t bytes = lowering_.copied_bytes(value, candidate);
    if (node.op.as<ops::Concat>() != nullptr) {
      for (const ValueId input : node.inputs) {
        if (!could_lie_at(input, candidate)) bytes += graph_.type(input).bytes();
      }
    }
    return bytes;
  }

  [[nodiscard]] bool could_lie_at(ValueId value, const Ints& wanted) const {
    const std::optional<Location> root = lowering_.trace_back(value, {0, wanted});
    return root && lowering_.can_write(root->owner, root->place.strides);
  }

  /// The layout of `root` under which a view of it would have the order that its user wants.
  [[nodiscard]] std::optional<Ints> alternative(ValueId root, const Lowering::Mismatch& mismatch) const {
    ValueId value = mismatch.value;
    Placement place{0, mismatch.wanted};
    while (value != root) {
      const Node& node = *graph_.producer(value);
      value = node.inputs[0];
      const Shape& shape = graph_.shape(value);
      if (node.op.as<ops::Slice>() != nullptr || lowering_.keeps_order(node)) {
        place.strides = strides_for(shape, order_of(graph_.shape(node.outputs[0]), place.strides));
      } else if (auto earlier = view_operand(node.op, shape, place)) {
        place = std::move(*earlier);
      } else {
        return std::nullopt;
      }
    }
    return strides_for(graph_.shape(root), order_of(graph_.shape(root), place.strides));
  }

  [[nodiscard]] Ints cheapest(const Node& node, ValueId value, Ints best) const {
    std::vector<Lowering::Mismatch> mismatches = lowering_.mismatches(value, best);
    if (mismatches.empty()) return best;
    mismatches.resize(std::min(mismatches.size(), kMaxAlternatives));
    size_t least = cost(node, value, best);
    for (const Lowering::Mismatch& mismatch : mismatches) {
      std::optional<Ints> candidate = alternative(value, mismatch);
      if (!candidate || !lowering_.can_write(value, *candidate)) continue;
      if (const size_t bytes = cost(node, value, *candidate); bytes < least) {
        least = bytes;
        best = std::move(*candidate);
      }
    }
    return best;
  }

  Lowering& lowering_;
  const Graph& graph_;
};

}  // namespace

void choose_layouts(Lowering& lowering) {
  LayoutChooser chooser(lowering);
  for (const Node& node : lowering.graph.nodes()) chooser.visit(node);
}

}  // namespace sluice::passes
