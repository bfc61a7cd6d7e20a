#include "core/compiler/rewrite.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace sluice {
namespace {

std::vector<const Node*> canonical_order(const Graph& graph) {
  std::vector<const Node*> order;
  std::vector<bool> seen(graph.nodes().size());
  std::vector<std::pair<const Node*, size_t>> stack;  // each node with its next operand to visit
  const auto visit = [&](ValueId value) {
    const Node* node = graph.producer(value);
    if (node == nullptr || seen[node - graph.nodes().data()]) return;
    seen[node - graph.nodes().data()] = true;
    stack.emplace_back(node, 0);
  };
  for (const Terminal& output : graph.outputs()) {
    visit(output.value);
    while (!stack.empty()) {
      const Node& node = *stack.back().first;
      const size_t next = stack.back().second++;
      if (next < node.inputs.size()) {
        visit(node.inputs[next]);
      } else {
        order.push_back(&node);
        stack.pop_back();
      }
    }
  }
  return order;
}

/// Whether `canonical` would give every value the id that it has.
bool is_canonical(const Graph& graph) {
  size_t next = 0;
  const auto in_turn = [&](ValueId value) {
    if (static_cast<size_t>(value) == next) ++next;
    return static_cast<size_t>(value) < next;
  };
  const auto node_in_turn = [&](const Node* node) {
    return std::ranges::all_of(node->inputs, in_turn) && std::ranges::all_of(node->outputs, in_turn);
  };
  return std::ranges::all_of(graph.inputs(), in_turn, &Terminal::value) &&
         std::ranges::all_of(canonical_order(graph), node_in_turn) &&
         std::ranges::all_of(graph.outputs(), in_turn, &Terminal::value) && next == graph.value_count();
}

}  // namespace

ValueId Copier::lookup(ValueId value) {
  std::optional<ValueId>& copy = copies_[value];
  if (!copy) copy = to_.add_constant(from_.constant(value));
  return *copy;
}

Values Copier::lookup(const Values& values) {
  Values result;
  result.reserve(values.size());
  for (const ValueId value : values) result.push_back(lookup(value));
  return result;
}

void Copier::copy_inputs() {
  for (const Terminal& input : from_.inputs())
    set(input.value, to_.add_input(input.name, from_.type(input.value)));
}

void Copier::copy_node(const Node& node) {
  to_.set_label(node.label);
  const Values results = to_.add_node(node.op, lookup(node.inputs));
  for (size_t i = 0; i < results.size(); ++i) set(node.outputs[i], results[i]);
}

void Copier::copy_outputs() {
  for (const Terminal& output : from_.outputs()) to_.add_output(output.name, lookup(output.value));
}

Graph canonical(const Graph& graph) {
  Graph result;
  Copier copier(graph, result);
  copier.copy_inputs();
  for (const Node* node : canonical_order(graph)) copier.copy_node(*node);
  copier.copy_outputs();
  return result;
}

std::optional<float> Rewriter::scalar(ValueId value) const {
  const Tensor& tensor = constant(value);
  if (!tensor || tensor.element() != Element::f32 || tensor.count() != 1) return std::nullopt;
  return tensor.as<float>()[0];
}

void Rewriter::count_uses(ValueId value, int uses) {
  uses_.grow(*this);
  uses_[value] += uses;
}

Graph rewrite(const Graph& graph, const Rule& rule) {
  const auto users = users_of(graph);
  Rewriter result;
  Copier copier(graph, result);
  copier.copy_inputs();
  for (const Node& node : graph.nodes()) {
    const Values inputs = copier.lookup(node.inputs);
    for (const ValueId input : inputs) result.count_uses(input, 0);
    result.set_label(node.label);
    in_context(node.label.empty() ? node.op.name() : node.label, [&] {
      Values outputs = rule(result, node.op, inputs);
      if (outputs.empty()) outputs = result.add_node(node.op, inputs);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        copier.set(node.outputs[i], outputs.at(i));
        result.count_uses(outputs[i], static_cast<int>(users[node.outputs[i]].size()));
      }
    });
  }
  copier.copy_outputs();
  // Most passes find nothing to do in most graphs.
  return is_canonical(result) ? Graph(std::move(result)) : canonical(result);
}

}  // namespace sluice
