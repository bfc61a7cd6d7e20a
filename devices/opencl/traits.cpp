#include "devices/opencl/traits.hpp"

#include <array>
#include <charconv>
#include <cstdlib>

#include "core/base/error.hpp"

namespace sluice::opencl {
namespace {

constexpr std::array kTraits{
    Traits{.name = "nvidia",
           .gpu = true,
           .ptx = true,
           .requests = 4,
           .channel_block = 32,
           .separable_work = 40'000'000},
    Traits{.name = "gpu", .gpu = true, .requests = 3, .separable_work = 2'000'000},
    Traits{.name = "cpu", .requests = 2},
};

}  // namespace

const Traits& traits_named(std::string_view name) {
  for (const Traits& traits : kTraits) {
    if (traits.name == name) return traits;
  }
  fail("SLUICE_OPENCL_TRAITS is '{}': use nvidia, gpu or cpu", name);
}

std::optional<size_t> number_from(const char* variable) {
  const char* value = std::getenv(variable);
  const std::string_view text = value != nullptr ? value : "";
  if (text.empty()) return std::nullopt;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  require(end == text.end() && error == std::errc(), "{} is '{}': it must be a whole number", variable, text);
  return number;
}

}  // namespace sluice::opencl
