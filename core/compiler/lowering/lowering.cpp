#include "core/compiler/lowering/lowering.hpp"

#include <algorithm>

#include "core/graph/ops/movement.hpp"

namespace sluice::passes {

Lowering::Lowering(const Graph& source, const Target& target)
    : graph(source), kernels(source.nodes().size()), uses(source), is_output(source), locations(source) {
  for (const Node& node : graph.nodes()) {
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      uses[node.inputs[operand]].push_back({&node, operand});
    }
    if (is_view_op(node.op)) {
      roles.push_back(Role::view);
    } else if (node.op.as<ops::Concat>() != nullptr) {
      roles.push_back(Role::copy);
    } else {
      roles.push_back(Role::compute);
      kernels[index(node)] =
          target.choose({node.op, graph.operands(node.inputs), types_of(graph, node.outputs)});
    }
  }
  for (const Terminal& output : graph.outputs()) is_output[output.value] = true;
  for (const ValueId value : values_of(graph))
    locations[value] = {value, {0, dense_strides(graph.shape(value))}};
}

bool Lowering::can_write(ValueId value, const Ints& strides) const {
  const Node* node = graph.producer(value);
  if (node == nullptr) return false;
  if (role(*node) == Role::compute) {
    const auto result = static_cast<size_t>(value) - static_cast<size_t>(node->outputs.front());
    return ports(*node).outputs[result].accepts(graph.shape(value), strides);
  }
  return node->op.as<ops::Concat>() != nullptr ||
         view_operand(node->op, graph.shape(node->inputs[0]), {0, strides}).has_value();
}

std::vector<Lowering::Mismatch> Lowering::mismatches(ValueId value, const Ints& strides) const {
  std::vector<Mismatch> found;
  std::vector<std::pair<ValueId, Placement>> pending{{value, {0, strides}}};
  while (!pending.empty()) {
    const auto [seen, place] = std::move(pending.back());
    pending.pop_back();
    const Shape& shape = graph.shape(seen);
    const auto own = static_cast<ptrdiff_t>(found.size());
    // Users that want the same layout share one copy.
    const auto demand = [&, of = seen, &has = place.strides](const Port& port) {
      if (port.accepts(shape, has)) return;
      Ints wanted = strides_for(shape, port.adapt(plain_order(shape.size())));
      if (std::none_of(found.begin() + own, found.end(),
                       [&](const Mismatch& m) { return m.wanted == wanted; })) {
        found.push_back({of, std::move(wanted)});
      }
    };
    if (is_output[seen]) demand(Port::plain(shape.size()));
    for (const Use& use : uses[seen]) {
      if (role(*use.node) == Role::compute) demand(ports(*use.node).inputs[use.operand]);
      if (keeps_order(*use.node) && use.operand == 0)
        pending.emplace_back(use.node->outputs[0],
                             Placement{0, strides_for(shape, order_of(shape, place.strides))});
      if (role(*use.node) != Role::view) continue;
      if (auto viewed = view_result(use.node->op, shape, place)) {
        pending.emplace_back(use.node->outputs[0], std::move(*viewed));
      } else {
        demand(Port::plain(shape.size()));
      }
    }
  }
  return found;
}

size_t Lowering::copied_bytes(ValueId value, const Ints& strides) const {
  size_t bytes = 0;
  for (const Mismatch& mismatch : mismatches(value, strides)) bytes += graph.type(mismatch.value).bytes();
  return bytes;
}

std::optional<Location> Lowering::trace_back(ValueId value, Placement place) const {
  constexpr int kMaxViews = 64;  // bounds the work for each caller
  for (int step = 0; step < kMaxViews; ++step) {
    const Node* node = graph.producer(value);
    if (node == nullptr || role(*node) != Role::view) return Location{value, std::move(place)};
    value = node->inputs[0];
    std::optional<Placement> earlier = view_operand(node->op, graph.shape(value), place);
    if (!earlier) break;
    place = std::move(*earlier);
  }
  return std::nullopt;
}

std::vector<Placement> Lowering::destinations(const Node& node, const Placement& result) const {
  const auto* concat = node.op.as<ops::Concat>();
  if (concat == nullptr) return {view_operand(node.op, graph.shape(node.inputs[0]), result).value()};
  std::vector<Placement> places;
  Placement next = result;
  for (const ValueId input : node.inputs) {
    places.push_back(next);
    next.offset += graph.shape(input)[concat->axis] * result.strides[concat->axis];
  }
  return places;
}

}  // namespace sluice::passes
