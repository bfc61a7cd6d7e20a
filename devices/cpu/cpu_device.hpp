#pragma once

#include "core/runtime/device.hpp"

namespace sluice::cpu {
namespace simd {
struct InstructionSet;
}

/// Uses the best instruction set that the processor has and $SLUICE_CPU_ISA allows.
std::shared_ptr<Device> make_device();
/// With the native vectors, and only those extensions.
std::shared_ptr<Device> make_device(const simd::InstructionSet& isa);

/// That device's target on a processor with that instruction set, which need not be this machine's.
Target make_target(const simd::InstructionSet& isa);

}  // namespace sluice::cpu
