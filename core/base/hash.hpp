#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace sluice {

/// A checksum: detects damage, not tampering.
uint64_t hash64(std::string_view bytes, uint64_t seed = 0);

/// 32 hexadecimal digits that identify `bytes`.
std::string digest(std::string_view bytes);
/// The same for bytes that come in pieces, of which an empty one is the last.
std::string digest_of_pieces(const std::function<std::string_view()>& next_piece);

}  // namespace sluice
