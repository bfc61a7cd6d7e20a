#pragma once

#include "core/compiler/specialisation.hpp"
#include "core/program/options.hpp"
#include "core/program/program.hpp"
#include "core/runtime/device.hpp"

namespace sluice::lowpower {

/// An executor in 16-bit integers, on one of the host's cores. `fallback` runs what it cannot.
std::shared_ptr<Device> make_device(std::shared_ptr<Device> fallback);

struct Calibrated {
  std::vector<ValueRange> ranges;  ///< compiling with these needs no examples
  FixedPointReport report;
};

/// What the device makes of a model, given the examples in the options.
Calibrated calibrate(const Graph& imported, const Specialisation& inputs, const CompileOptions& options,
                     const std::shared_ptr<Device>& fallback);

}  // namespace sluice::lowpower
