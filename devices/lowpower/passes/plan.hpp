#pragma once

#include "core/program/target.hpp"
#include "core/runtime/device.hpp"

namespace sluice::lowpower {

inline constexpr std::string_view kFixedPointPass = "fixed-point";

/// The one pass finds the ranges that the options lack, converts what it can, and tries the result. What then
/// departs from f32 by too much stays in floats, for `fallback`. Unless `ranges` is null, it gets the ranges,
/// in which such values have negative peaks, so that compiling with them repeats the outcome.
Passes own_passes(std::shared_ptr<Device> fallback, std::vector<ValueRange>* ranges = nullptr);

}  // namespace sluice::lowpower
