#pragma once

#include "core/runtime/device.hpp"

namespace sluice {

/// Runs every op by its reference evaluation: slow, and the standard that other devices are held to.
std::shared_ptr<Device> make_reference_device();

}  // namespace sluice
