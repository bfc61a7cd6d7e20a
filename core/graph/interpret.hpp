#pragma once

#include <functional>

#include "core/graph/graph.hpp"

namespace sluice {

using NodeObserver = std::function<void(const Node& node, Tensors inputs, Tensors results)>;

/// Evaluates a graph node by node with the reference semantics, sizing each tensor as it goes. A result
/// may share its data with an input or a constant.
std::vector<Tensor> interpret(const Graph& graph, Tensors inputs, const NodeObserver& observe = {});

/// Whether a tensor's type is one that `declared`, which may have dynamic sizes, allows.
bool conforms(const Type& actual, const Type& declared);

}  // namespace sluice
