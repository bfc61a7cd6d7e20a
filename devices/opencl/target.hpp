#pragma once

#include "core/program/target.hpp"
#include "devices/opencl/traits.hpp"

namespace sluice::opencl {

/// The same for all devices with one row of traits: what differs between them is decided when a program is
/// loaded.
Target make_target(const Traits& traits, const Target& fallback);

}  // namespace sluice::opencl
