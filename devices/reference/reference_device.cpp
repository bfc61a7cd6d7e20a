#include "devices/reference/reference_device.hpp"

#include "core/runtime/compile_cache.hpp"
#include "devices/host/host_device.hpp"
#include "devices/host/plain_kernels.hpp"

namespace sluice {

std::shared_ptr<Device> make_reference_device() {
  const host::Kernel sample{"reference-sample", host::accept_sample,
                            [](const Command& command) { return host::bind_sample(command, sample_frame); }};
  return host::make_device({.name = "reference",
                            .summary = "plain and slow, for checking other devices",
                            .target_id = "reference",
                            .fingerprint = fingerprint_of("devices/reference"),
                            .kernels = {sample},
                            .prefers_own_kernels = false});
}

}  // namespace sluice
