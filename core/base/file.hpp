#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sluice {

/// Reads a regular file whole. Fails, naming the file, if it cannot be read or is over `limit` bytes.
std::string read_file(const std::string& path, uint64_t limit);

/// Replaces a file in one step: readers see the old contents or the new, never a part.
void write_file(const std::string& path, std::string_view contents);

/// Where compiled models and downloads live: $SLUICE_CACHE_DIR, else $XDG_CACHE_HOME/sluice, else
/// ~/.cache/sluice. Empty if none of these is set. The folder may not exist yet.
std::string cache_directory();

}  // namespace sluice
