#include "core/graph/interpret.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace sluice {

bool conforms(const Type& actual, const Type& declared) {
  return actual.element == declared.element &&
         std::ranges::equal(actual.shape, declared.shape, [](int64_t size, int64_t wanted) {
           return wanted == kDynamic || size == wanted;
         });
}

std::vector<Tensor> interpret(const Graph& graph, Tensors inputs, const NodeObserver& observe) {
  require(inputs.size() == graph.inputs().size(), "the graph takes {} inputs but got {}",
          graph.inputs().size(), inputs.size());
  ValueMap<Tensor> data(graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Terminal& input = graph.inputs()[i];
    if (!conforms(inputs[i].type(), graph.type(input.value))) {
      fail("input '{}' must be {} but is {}", input.name, to_string(graph.type(input.value)),
           to_string(inputs[i].type()));
    }
    data[input.value] = inputs[i];
  }

  ValueMap<int> uses_left(graph);
  for (const Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs) ++uses_left[input];
  }
  for (const Terminal& output : graph.outputs()) ++uses_left[output.value];
  const auto use = [&](ValueId value) {
    if (graph.constant(value)) return graph.constant(value);
    return --uses_left[value] == 0 ? std::move(data[value]) : data[value];
  };

  for (const Node& node : graph.nodes()) {
    std::vector<Tensor> arguments;
    for (const ValueId input : node.inputs) arguments.push_back(use(input));
    std::vector<Tensor> results =
        in_context(node.label.empty() ? node.op.name() : node.label, [&] { return node.op.run(arguments); });
    if (observe) observe(node, arguments, results);
    for (size_t i = 0; i < node.outputs.size(); ++i) data[node.outputs[i]] = std::move(results.at(i));
  }

  std::vector<Tensor> outputs;
  for (const Terminal& output : graph.outputs()) outputs.push_back(use(output.value));
  return outputs;
}

}  // namespace sluice
