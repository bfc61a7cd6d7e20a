#pragma once

#include <vector>

#include "devices/opencl/kernels/source.hpp"

namespace sluice::opencl {

struct Adapter;

/// Has at `most` so many other processes build these kernels into the cache on disk, and waits for them,
/// which can be cancelled. In one process a driver builds one kernel at a time, and holds up the models that
/// are running meanwhile. The helpers are `sluice build-kernels`, found on the PATH. Whatever they leave
/// unbuilt is the caller's to build.
void build_in_helpers(const Adapter& adapter, const std::vector<const Launch*>& launches, size_t most);

/// Helpers get the environment as it was at the first call of this, which must come before the first of
/// OpenCL. Khronos' loader cuts OCL_ICD_FILENAMES at its first colon, where it stands.
const std::vector<std::string>& helpers_environment();

/// What a helper reads from its standard input.
struct BuildOrder {
  std::string fingerprint;  ///< of the sender's sources, which must be the helper's
  std::string identity;     ///< of the adapter
  struct Kernel {
    std::string source;
    bool exact_division = false;
    int64_t resident_on_hopper = 0;
  };
  std::vector<Kernel> kernels;
};

}  // namespace sluice::opencl
