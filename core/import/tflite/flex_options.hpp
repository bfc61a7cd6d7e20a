#pragma once

#include <flatbuffers/flexbuffers.h>

#include <optional>
#include <string>
#include <string_view>

#include "core/graph/type.hpp"

namespace sluice::tflite {

/// A custom op's options, where they are a FlexBuffer map. A key that is absent and has no fallback fails.
class FlexOptions {
 public:
  explicit FlexOptions(std::string_view bytes);

  /// Fails unless it is from `least` to 2^30.
  [[nodiscard]] int64_t integer(const char* key, int64_t least, std::optional<int64_t> fallback = {}) const;
  [[nodiscard]] float real(const char* key, std::optional<float> fallback = {}) const;
  /// Fails unless it is finite and above 0.
  [[nodiscard]] float scale(const char* key) const;
  [[nodiscard]] Ints ints(const char* key) const;

 private:
  [[nodiscard]] flexbuffers::Reference find(const char* key, bool is_optional) const;

  std::string bytes_;  // a copy, since the verifier does not check that a key ends within the buffer
};

}  // namespace sluice::tflite
