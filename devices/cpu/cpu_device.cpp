#include "devices/cpu/cpu_device.hpp"

#include <hwy/targets.h>

#include "core/base/cores.hpp"
#include "core/base/environment.hpp"
#include "core/base/error.hpp"
#include "core/runtime/compile_cache.hpp"
#include "devices/cpu/changes/program.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/sampler.hpp"
#include "devices/cpu/passes/form_bands.hpp"
#include "devices/host/host_device.hpp"
#include "devices/host/plain_kernels.hpp"

namespace sluice::cpu {
namespace {

void limit_instruction_set() {
  const std::string limit = environment("SLUICE_CPU_ISA");
  if (limit.empty() || limit == "avx512") return;
  // Highway gives better targets lower bits.
  const int64_t best = limit == "avx2"       ? HWY_AVX2
                       : limit == "sse4"     ? HWY_SSE4
                       : limit == "baseline" ? HWY_STATIC_TARGET
                                             : 0;
  require(best != 0, "SLUICE_CPU_ISA is '{}': use avx512, avx2, sse4 or baseline", limit);
  hwy::DisableTargets(best - 1);
}

Runner bind_sample(const Command& command) { return host::bind_sample(command, cpu::sample_frame); }

host::DeviceSpec spec(const InstructionSet& set) {
  const std::string isa =
      fmt::format("{}{}{}", set.name, set.has_vnni ? "+vnni" : "", set.has_bf16 ? "+bf16" : "");
  std::vector<Element> narrow;
  if (find_gemm(set, Element::u8, Element::i8)) narrow.push_back(Element::u8);
  if (find_gemm(set, Element::bf16, Element::bf16)) narrow.push_back(Element::bf16);
  const int cores = available_cores();
  return {.name = "cpu",
          .summary = fmt::format("{} core{}, {}", cores, cores == 1 ? "" : "s", isa),
          .target_id = fmt::format("cpu-{}", isa),
          .fingerprint = fingerprint_of("devices/cpu"),
          .kernels =
              {
                  {"sample", host::accept_sample, bind_sample},
                  depthwise_kernel(set),
                  winograd_kernel(set),
                  conv_kernel(set),
                  matmul_kernel(set),
                  recurrent_kernel(set),
                  kShuffleKernel,
                  kSeparableKernel,
                  kRowsKernel,
                  kElementwiseKernel,
                  convert_kernel(set),
                  kPadKernel,
                  kCopyKernel,
              },
          .narrow_elements = narrow,
          .passes = own_passes()};
}

/// Its video programs keep their activations in the stream's state: see core/runtime/changes.hpp.
host::DeviceSpec change_aware_spec(host::DeviceSpec sparing) {
  sparing.target_id += "-changes";
  // Winograd's tiles would spread a change by as much as they save.
  std::erase_if(sparing.kernels, [](const Kernel& kernel) { return kernel.name == "winograd"; });
  sparing.passes = {};
  sparing.load = changes::load_program;
  return sparing;
}

}  // namespace

Target make_target(const InstructionSet& isa) { return host::make_target(spec(isa)); }

std::shared_ptr<Device> make_device() {
  limit_instruction_set();
  host::DeviceSpec dense = spec(simd::native_instruction_set());
  dense.change_aware = host::make_device(change_aware_spec(dense));
  return host::make_device(std::move(dense));
}

}  // namespace sluice::cpu
