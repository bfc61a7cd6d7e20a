#pragma once

#include "core/runtime/device.hpp"

namespace sluice::usb {

/// "usb", which pools all the machine's sticks, or "usb:SERIAL". It may be absent. One
/// thread at a time.
std::shared_ptr<Device> open_pool(const std::string& name);

/// The pool, and then each stick.
std::vector<DeviceStatus> list_sticks();

}  // namespace sluice::usb
