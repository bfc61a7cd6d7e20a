#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/runtime/device.hpp"

namespace sluice {

/// Opens a device by name, `auto`, or a list such as "opencl,cpu", of which those that are present or can be
/// plugged in become a DeviceList. The same name gives the same object. Fails, with the reason for each, if
/// all are absent.
std::shared_ptr<Device> open_device(std::string_view names);

std::vector<DeviceStatus> list_devices();

/// What `--disable-pass` takes: the passes of the compiler and of every device, present or not.
std::vector<std::string> pass_names();

/// Does what another process asked of `sluice build-kernels`.
void build_kernels(std::string_view order);

}  // namespace sluice
