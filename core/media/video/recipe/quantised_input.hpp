#pragma once

#include "core/graph/ops/sample.hpp"
#include "core/import/source.hpp"
#include "core/media/descriptions/description.hpp"

namespace sluice {

/// Checks the levels that a description gave `sample` against what a quantised input can hold, and changes
/// them to the picture's plain bytes where that is what the model means. Other inputs are left alone.
void fit_to_quantised_input(Description& description, const Declared& input, ops::Sample& sample);

}  // namespace sluice
