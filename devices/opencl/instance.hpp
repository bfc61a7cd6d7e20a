#pragma once

#include "core/runtime/device.hpp"
#include "devices/opencl/context.hpp"

namespace sluice::opencl {

/// Builds the program's kernels and uploads its constants, or fails.
std::unique_ptr<LoadedProgram> load_program(const Program& program,
                                            const std::shared_ptr<ContextProvider>& provider);

}  // namespace sluice::opencl
