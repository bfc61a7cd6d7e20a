#pragma once

#include "core/graph/graph.hpp"

namespace sluice {

/// Evaluates a graph node by node with the reference semantics, sizing each tensor as it goes. A result
/// may share its data with an input or a constant.
std::vector<Tensor> interpret(const Graph& graph, Tensors inputs);

/// Whether a tensor's type is one that `declared`, which may have dynamic sizes, allows.
bool conforms(const Type& actual, const Type& declared);

}  // namespace sluice
