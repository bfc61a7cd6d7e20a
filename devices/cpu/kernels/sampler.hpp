#pragma once

#include "core/frame/sample.hpp"

namespace sluice::cpu {

/// `sluice::sample_frame` in SIMD, to within 0.05 of a level, except where a filter that works on bytes
/// rounds the other way. Fastest with a pixel stride of 1. A row's values do not depend on which other rows
/// are asked for.
void sample_frame(const ops::Sample& sample, const Sampling& sampling, const SampleTarget& target,
                  Interval rows);

}  // namespace sluice::cpu
