#include "devices/opencl/traits.hpp"

#include <array>

#include "core/base/environment.hpp"
#include "core/base/error.hpp"
#include "core/base/parse.hpp"

namespace sluice::opencl {
namespace {

constexpr std::array kTraits{
    Traits{.name = "hopper",
           .gpu = true,
           .ptx = true,
           .hopper = true,
           .requests = 4,
           .channel_block = 32,
           .separable_work = 40'000'000},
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
  fail("SLUICE_OPENCL_TRAITS is '{}': use hopper, nvidia, gpu or cpu", name);
}

std::optional<size_t> number_from(const char* variable) {
  const std::string text = environment(variable);
  if (text.empty()) return std::nullopt;
  const std::optional<size_t> number = parse_number<size_t>(text);
  require(number.has_value(), "{} is '{}': it must be a whole number", variable, text);
  return number;
}

}  // namespace sluice::opencl
