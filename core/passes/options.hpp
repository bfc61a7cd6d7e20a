#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

enum class Precision : uint8_t { as_file, f32, bf16, f16, int8 };
constexpr Precision last_value(Precision /*tag*/) { return Precision::int8; }

/// From "f32", "bf16", "f16" or "int8"; an empty name is `as_file`. Fails on any other.
Precision parse_precision(std::string_view name);
std::string_view name_of(Precision precision);

struct CompileOptions {
  Precision precision = Precision::as_file;
  std::vector<std::string> disabled_passes;
  std::string dump_directory;  ///< if set, the graph is written there after each pass
};

}  // namespace sluice
