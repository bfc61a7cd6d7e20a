#pragma once

#include "core/compiler/specialisation.hpp"
#include "core/program/options.hpp"
#include "core/program/program.hpp"
#include "core/program/target.hpp"

namespace sluice {

/// The name under which `Target::to_fixed_point` is switched off.
inline constexpr std::string_view kFixedPointPass = "fixed-point";

/// The names that `CompileOptions::disabled_passes` takes, in the order they run.
std::vector<std::string> pass_names();

/// Runs the passes from graph to graph.
Graph optimise(Graph graph, const Target& target, const CompileOptions& options = {});

/// Compiles a graph with static inputs, which was imported with `inputs`.
CompiledModel compile(Graph graph, const Target& target, const CompileOptions& options = {},
                      const Specialisation& inputs = {});

}  // namespace sluice
