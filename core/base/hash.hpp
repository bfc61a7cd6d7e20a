#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sluice {

/// A checksum: detects damage, not tampering.
uint64_t hash64(std::string_view bytes, uint64_t seed = 0);

/// 32 hexadecimal digits that identify `bytes`.
std::string digest(std::string_view bytes);

}  // namespace sluice
