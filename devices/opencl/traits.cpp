#include "devices/opencl/traits.hpp"

#include <array>

#include "core/base/error.hpp"

namespace sluice::opencl {
namespace {

constexpr std::array kTraits{
    Traits{.name = "nvidia", .gpu = true, .ptx = true, .requests = 4},
    Traits{.name = "gpu", .gpu = true, .requests = 3},
    Traits{.name = "cpu", .requests = 2},
};

}  // namespace

const Traits& traits_named(std::string_view name) {
  for (const Traits& traits : kTraits) {
    if (traits.name == name) return traits;
  }
  fail("SLUICE_OPENCL_TRAITS is '{}': use nvidia, gpu or cpu", name);
}

const Traits& traits_for(bool is_cpu, uint32_t nvidia_generation) {
  constexpr uint32_t kAmpere = 8;
  return traits_named(is_cpu ? "cpu" : nvidia_generation >= kAmpere ? "nvidia" : "gpu");
}

}  // namespace sluice::opencl
