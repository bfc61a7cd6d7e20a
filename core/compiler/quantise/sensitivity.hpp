#pragma once

#include <functional>

#include "core/compiler/quantise/calibration.hpp"

namespace sluice {

/// The squared relative error of a model's outputs when just these layers are quantised.
using ErrorMeasure = std::function<double(const Calibration&)>;

/// Leaves out the few layers that cause much of the error and little of the work, which then stay in f32.
Calibration without_sensitive_layers(const Graph& imported, const Calibration& all,
                                     const ErrorMeasure& error_of);

}  // namespace sluice
