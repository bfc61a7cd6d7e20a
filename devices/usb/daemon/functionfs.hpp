#pragma once

#include "devices/usb/transport.hpp"

namespace sluice::usb {

/// Describes the stick's interface to the FunctionFS that is mounted on `folder`, after which the gadget can
/// be bound to a controller. It stays so until the process ends. Reads and writes wait while no host is
/// there.
std::unique_ptr<Transport> open_functionfs(const std::string& folder);

}  // namespace sluice::usb
