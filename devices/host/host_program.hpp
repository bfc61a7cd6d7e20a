#pragma once

#include "core/runtime/device.hpp"
#include "devices/host/band_runner.hpp"

namespace sluice::host {

/// Binds each command and band to its kernels. `device` loads the bodies of loops and branches.
std::unique_ptr<LoadedProgram> load_program(const Program& program, const Device& device,
                                            const BandRunner::KernelFinder& find);

}  // namespace sluice::host
