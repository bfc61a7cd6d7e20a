#include "core/base/hash.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <memory>

namespace sluice {
namespace {

std::string to_hex(XXH128_hash_t hash) { return fmt::format("{:016x}{:016x}", hash.high64, hash.low64); }

}  // namespace

uint64_t hash64(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string digest(std::string_view bytes) { return to_hex(XXH3_128bits(bytes.data(), bytes.size())); }

std::string digest_of_pieces(const std::function<std::string_view()>& next_piece) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  if (XXH3_128bits_reset(state.get()) != XXH_OK) throw std::bad_alloc();
  for (std::string_view piece = next_piece(); !piece.empty(); piece = next_piece())
    XXH3_128bits_update(state.get(), piece.data(), piece.size());
  return to_hex(XXH3_128bits_digest(state.get()));
}

}  // namespace sluice
