#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/base/file.hpp"
#include "core/runtime/executable.hpp"

namespace sluice {

/// A digest of this build's sources: of the importers and the compiler for "core", or of one device and all
/// that it includes for a folder such as "devices/cpu".
std::string fingerprint_of(std::string_view folder);

/// A file in a folder of the cache on disk, which now counts as recently used. Fails if it is not there.
InputFile open_cache_file(std::string_view folder, const std::string& name);
/// Does nothing if the cache cannot be written.
void write_cache_file(std::string_view folder, const std::string& name, std::string_view bytes,
                      IfPresent if_present = IfPresent::replace);
/// The same two for small files with a checksum. A missing or damaged one gives nothing.
std::optional<std::string> read_cache_entry(std::string_view folder, const std::string& key);
void write_cache_entry(std::string_view folder, const std::string& key, std::string_view bytes);
/// Removes a folder's least recently used files past that number, or past 2 GiB.
void trim_cache(std::string_view folder, size_t most_files);

/// The executable for `key`: the one that this process already holds, else one from the cache on disk,
/// else one from the model that `build` makes, which is then cached. A cache that is damaged, missing or
/// cannot be written only costs time.
std::shared_ptr<const Executable> cached_executable(const std::string& key,
                                                    const std::shared_ptr<Device>& device,
                                                    const std::function<CompiledModel()>& build);

/// From now on this process reads the cache on disk, and leaves it exactly as it is.
void make_cache_read_only();
/// False if it is turned off or read-only. A disk may still refuse.
bool can_write_cache();

}  // namespace sluice
