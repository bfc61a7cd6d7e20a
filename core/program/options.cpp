#include "core/program/options.hpp"

#include <array>

#include "core/base/error.hpp"

namespace sluice {
namespace {

constexpr std::array<std::string_view, 5> kNames{"", "f32", "bf16", "f16", "int8"};

}  // namespace

Precision parse_precision(std::string_view name) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (name == kNames[i]) return static_cast<Precision>(i);
  }
  fail("there is no precision '{}': use f32, bf16, f16 or int8", name);
}

std::string_view name_of(Precision precision) { return kNames.at(static_cast<size_t>(precision)); }

}  // namespace sluice
