#pragma once

#include <algorithm>

#include "core/graph/graph.hpp"
#include "core/graph/ops/spatial.hpp"

// Questions that several passes and targets ask of graphs and ops.

namespace sluice {

template <class... Ts>
bool is_one_of(const Op& op) {
  return ((op.as<Ts>() != nullptr) || ...);
}

template <class T>
bool contains(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) { return is_one_of<T>(node.op); });
}

/// Its inputs, constants and results, in the order in which they were added.
inline Values values_of(const Graph& graph) {
  Values values(graph.value_count());
  for (uint32_t index = 0; ValueId & value : values) value = ValueId{index++};
  return values;
}

inline Types types_of(const Graph& graph, const Values& values) {
  Types types;
  for (const ValueId value : values) types.push_back(graph.type(value));
  return types;
}

/// For each value, the node of each use. Null stands for a use as an output of the graph.
inline ValueMap<std::vector<const Node*>> users_of(const Graph& graph) {
  ValueMap<std::vector<const Node*>> users(graph);
  for (const Terminal& output : graph.outputs()) users[output.value].push_back(nullptr);
  for (const Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs) users[input].push_back(&node);
  }
  return users;
}

inline bool all_equal(const Ints& values, int64_t wanted) {
  return std::ranges::count(values, wanted) == std::ssize(values);
}

inline bool is_padded(const ops::Window& window) {
  return !all_equal(window.pad_before, 0) || !all_equal(window.pad_after, 0);
}

}  // namespace sluice
