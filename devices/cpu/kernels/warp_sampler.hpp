#pragma once

#include "core/frame/sample.hpp"

namespace sluice::cpu {

/// Samples these columns and rows of a warped picture, which must cover them. False, with nothing written,
/// for the rare planes that 32-bit gathers cannot read.
bool sample_warped(const ops::Sample& sample, const Sampling& sampling, const SampleTarget& target,
                   Interval columns, Interval rows);

}  // namespace sluice::cpu
