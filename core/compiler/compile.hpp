#pragma once

#include "core/compiler/specialisation.hpp"
#include "core/program/options.hpp"
#include "core/program/program.hpp"
#include "core/program/target.hpp"

namespace sluice {

/// The names of the compiler's own passes and of those of some targets, in the order in which they run.
std::vector<std::string> pass_names(std::span<const Passes> targets);

/// Runs the passes from graph to graph: the compiler's own, and then the target's.
Graph optimise(Graph graph, const Target& target, const CompileOptions& options = {});

/// Compiles a graph with static inputs, which was imported with `inputs`.
CompiledModel compile(Graph graph, const Target& target, const CompileOptions& options = {},
                      const Specialisation& inputs = {});

}  // namespace sluice
