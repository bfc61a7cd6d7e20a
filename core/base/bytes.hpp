#pragma once

#include <cstdint>
#include <string_view>

// Reading a file's headers. Bytes past the end count as zeros.

namespace sluice {

inline uint64_t byte_at(std::string_view bytes, size_t offset) {
  return offset < bytes.size() ? static_cast<uint8_t>(bytes[offset]) : 0;
}

/// An unsigned number of `count` bytes, at most 8, at `offset`.
inline uint64_t big_endian(std::string_view bytes, size_t offset, size_t count) {
  uint64_t value = 0;
  for (size_t index = 0; index < count; ++index) value = value << 8 | byte_at(bytes, offset + index);
  return value;
}

inline uint64_t little_endian(std::string_view bytes, size_t offset, size_t count) {
  uint64_t value = 0;
  for (size_t index = 0; index < count; ++index) value |= byte_at(bytes, offset + index) << 8 * index;
  return value;
}

/// Whether `text` stands at `offset`.
inline bool has_at(std::string_view bytes, size_t offset, std::string_view text) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(text);
}

}  // namespace sluice
