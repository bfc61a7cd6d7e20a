#pragma once

#include "core/runtime/device.hpp"

namespace sluice::cpu {

/// Uses the best instruction set that the processor has and $SLUICE_CPU_ISA allows.
std::shared_ptr<Device> make_device();

}  // namespace sluice::cpu
