#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/runtime/executable.hpp"

namespace sluice {

/// Identifies the compiler and the kernels of this build.
std::string_view build_fingerprint();

/// The executable for `key`: the one that this process already holds, else one from the cache on disk,
/// else one from the blob that `build` makes, which is then cached. A cache that is damaged, missing or
/// cannot be written only costs time.
std::shared_ptr<const Executable> cached_executable(const std::string& key,
                                                    const std::shared_ptr<Device>& device,
                                                    const std::function<std::string()>& build);

}  // namespace sluice
