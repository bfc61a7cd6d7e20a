#pragma once

#include <string>

#include "core/graph/graph.hpp"

namespace sluice {

/// One line a node, for people.
std::string to_text(const Graph& graph);

/// For Graphviz. Constants are left out.
std::string to_dot(const Graph& graph);

}  // namespace sluice
