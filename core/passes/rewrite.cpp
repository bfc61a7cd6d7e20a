#include "core/passes/rewrite.hpp"

#include "core/base/error.hpp"

namespace sluice {

ValueId Copier::image(ValueId value) {
  std::optional<ValueId>& image = images_[value];
  if (!image) image = to_.add_constant(from_.constant(value));
  return *image;
}

Values Copier::images(const Values& values) {
  Values result;
  result.reserve(values.size());
  for (const ValueId value : values) result.push_back(image(value));
  return result;
}

void Copier::copy_inputs() {
  for (const Terminal& input : from_.inputs())
    set(input.value, to_.add_input(input.name, from_.type(input.value)));
}

void Copier::copy_node(const Node& node) {
  to_.set_label(node.label);
  const Values results = to_.add_node(node.op, images(node.inputs));
  for (size_t i = 0; i < results.size(); ++i) set(node.outputs[i], results[i]);
}

void Copier::copy_outputs() {
  for (const Terminal& output : from_.outputs()) to_.add_output(output.name, image(output.value));
}

Graph canonical(const Graph& graph) {
  Graph result;
  Copier copier(graph, result);
  copier.copy_inputs();
  std::vector<std::pair<const Node*, size_t>> stack;  // each node with its next operand to visit
  const auto visit = [&](ValueId value) {
    if (!copier.has(value) && graph.producer(value) != nullptr) stack.emplace_back(graph.producer(value), 0);
  };
  for (const Terminal& output : graph.outputs()) {
    visit(output.value);
    while (!stack.empty()) {
      const Node& node = *stack.back().first;
      const size_t next = stack.back().second++;
      if (next < node.inputs.size()) {
        visit(node.inputs[next]);
      } else {
        copier.copy_node(node);
        stack.pop_back();
      }
    }
  }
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
  ValueMap<int> uses(graph);
  for (const Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  for (const Terminal& output : graph.outputs()) ++uses[output.value];

  Rewriter result;
  Copier copier(graph, result);
  copier.copy_inputs();
  for (const Node& node : graph.nodes()) {
    const Values inputs = copier.images(node.inputs);
    for (const ValueId input : inputs) result.count_uses(input, 0);
    result.set_label(node.label);
    in_context(node.label.empty() ? node.op.name() : node.label, [&] {
      Values outputs = rule(result, node.op, inputs);
      if (outputs.empty()) outputs = result.add_node(node.op, inputs);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        copier.set(node.outputs[i], outputs.at(i));
        result.count_uses(outputs[i], uses[node.outputs[i]]);
      }
    });
  }
  copier.copy_outputs();
  return canonical(result);
}

}  // namespace sluice
