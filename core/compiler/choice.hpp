#pragma once

#include <algorithm>

#include "core/graph/graph.hpp"
#include "core/program/target.hpp"

namespace sluice::passes {

/// The kernel that the target would run an op on these operands with; nothing if a size depends on the data.
inline std::optional<KernelChoice> choice_for(const Graph& graph, const Op& op, const Values& inputs,
                                              const Target& target) {
  const std::vector<Operand> operands = graph.operands(inputs);
  const Types results = op.infer(operands);
  if (!std::ranges::all_of(operands, &Type::is_static, &Operand::type) ||
      !std::ranges::all_of(results, &Type::is_static))
    return std::nullopt;
  return target.choose({op, operands, results});
}

/// Whether the target has a tuned kernel for the op on these operands.
inline bool runs_well(const Graph& graph, const Op& op, const Values& inputs, const Target& target) {
  const std::optional<KernelChoice> choice = choice_for(graph, op, inputs, target);
  return choice && !choice->fallback;
}

}  // namespace sluice::passes
