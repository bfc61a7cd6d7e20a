#pragma once

#include "core/runtime/device.hpp"
#include "devices/host/kernel.hpp"

namespace sluice::host {

/// A Loop or If whose bodies have static sizes, and so are programs of their own.
std::optional<Ports> accept_control(const Site& site);

/// Loads the command's bodies on `device`.
Runner bind_control(const Command& command, const Device& device);

}  // namespace sluice::host
