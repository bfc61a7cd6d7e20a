#pragma once

#include <cstdint>
#include <vector>

namespace sluice {

/// Stands in for the data that a model will meet, where none is given: noises, tones, pulses and steps,
/// within -1..1. Those with even numbers reach full scale, and the others are 6 to 36 dB quieter. The same
/// number always gives the same signal.
std::vector<float> generated_signal(uint32_t number, int64_t length);

}  // namespace sluice
