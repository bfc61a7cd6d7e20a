#pragma once

#include "core/program/options.hpp"
#include "core/program/program.hpp"
#include "core/runtime/device.hpp"

namespace sluice::lowpower {

/// Does the work of `Target::to_fixed_point`: finds the ranges that the options lack, converts what it can,
/// and tries the result on `device`. What then departs from f32 by too much stays in floats. Gives the
/// ranges, in which such values have negative peaks, so that compiling with them repeats the outcome.
std::vector<ValueRange> plan_fixed_point(Graph& graph, const CompileOptions& options, CompiledModel& model,
                                         const std::shared_ptr<Device>& device);

}  // namespace sluice::lowpower
