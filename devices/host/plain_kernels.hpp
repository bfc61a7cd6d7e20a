#pragma once

#include "core/frame/sample.hpp"
#include "devices/host/kernel.hpp"

namespace sluice::host {

/// Any op, in the plain layout, by its reference evaluation.
extern const Kernel kReferenceKernel;

/// A Broadcast between any two layouts: every copy and reorder.
extern const Kernel kCopyKernel;

using FrameSampler = void (*)(const ops::Sample&, const Sampling&, const SampleTarget&, Interval rows);

/// A Sample kernel, but for its sampler.
std::optional<Ports> accept_sample(const Site& site);
Runner bind_sample(const Command& command, FrameSampler sampler);

}  // namespace sluice::host
