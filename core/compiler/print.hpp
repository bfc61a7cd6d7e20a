#pragma once

#include <string>

#include "core/graph/graph.hpp"

namespace sluice {

/// An op's name with its kind and what is fused into it: "Binary add", "Conv + silu".
std::string title_of(const Op& op);

/// One line a node, for people.
std::string to_text(const Graph& graph);

/// For Graphviz. Constants are left out.
std::string to_dot(const Graph& graph);

}  // namespace sluice
