#pragma once

#include "core/runtime/device.hpp"

namespace sluice::opencl {

/// Every usable device of every driver, best first: `opencl`, `opencl:1`... What they lack runs on
/// `fallback`. Fails, with the reason, if there is none.
std::vector<std::shared_ptr<Device>> find_devices(const std::shared_ptr<Device>& fallback);

/// The work of a process that `build_in_helpers` has started, given its standard input.
void build_kernels(std::string_view input);

}  // namespace sluice::opencl
