#pragma once

#include <span>

#include "core/frame/frame.hpp"
#include "core/graph/ops/sample.hpp"

namespace sluice::opencl {

/// Lays out a request's frames for sample.cl: their geometry, and the part of each plane that is sampled, in
/// its own format. Returns the size in bytes, and with no `destination` does only that.
size_t pack_frames(const ops::Sample& sample, std::span<const Sampling> frames, std::byte* destination);

}  // namespace sluice::opencl
