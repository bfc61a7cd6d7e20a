#pragma once

#include "core/frame/sample.hpp"

namespace sluice::cpu {

/// Samples the picture with a filter of any number of taps, and leaves the padding alone. The intervals are
/// the model's pixels along the stored x and y axes, and must be covered by the picture.
void sample_wide(const ops::Sample& sample, const Sampling& sampling, const SampleTarget& target,
                 Interval pixels, Interval lines);

}  // namespace sluice::cpu
