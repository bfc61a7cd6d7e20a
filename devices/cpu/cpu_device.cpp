#include "devices/cpu/cpu_device.hpp"

#include <hwy/targets.h>

#include <cstdlib>

#include "core/base/cores.hpp"
#include "core/base/error.hpp"
#include "devices/cpu/changes/program.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/sampler.hpp"
#include "devices/cpu/passes/form_bands.hpp"
#include "devices/cpu/simd/assumption.hpp"
#include "devices/host/host_device.hpp"
#include "devices/host/plain_kernels.hpp"

namespace sluice::cpu {
namespace {

void limit_instruction_set() {
  const char* variable = std::getenv("SLUICE_CPU_ISA");
  const std::string_view limit = variable != nullptr ? variable : "";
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

simd::InstructionSet own_instruction_set() {
  limit_instruction_set();
  return simd::instruction_set();
}

host::DeviceSpec spec(const simd::InstructionSet& set) {
  const std::string isa =
      fmt::format("{}{}{}", set.name, set.has_vnni ? "+vnni" : "", set.has_bf16 ? "+bf16" : "");
  std::vector<Element> narrow;
  if (set.has_bytes) narrow.push_back(Element::u8);
  if (set.has_bf16) narrow.push_back(Element::bf16);
  const int cores = available_cores();
  return {.name = "cpu",
          .summary = fmt::format("{} core{}, {}", cores, cores == 1 ? "" : "s", isa),
          .target_id = fmt::format("cpu-{}", isa),
          .kernels =
              {
                  {"sample", host::accept_sample, bind_sample},
                  kDepthwiseKernel,
                  kWinogradKernel,
                  kConvKernel,
                  kMatMulKernel,
                  kRecurrentKernel,
                  kShuffleKernel,
                  kSeparableKernel,
                  kRowsKernel,
                  kElementwiseKernel,
                  kConvertKernel,
                  kPadKernel,
                  kCopyKernel,
              },
          .narrow_elements = narrow,
          .passes = own_passes()};
}

/// Its video programs keep their activations in the stream's state: see core/runtime/changes.hpp.
host::DeviceSpec change_aware_spec() {
  host::DeviceSpec sparing = spec(own_instruction_set());
  sparing.target_id += "-changes";
  // Winograd's tiles would spread a change by as much as they save.
  std::erase_if(sparing.kernels, [](const Kernel& kernel) { return kernel.name == kWinogradKernel.name; });
  sparing.passes = {};
  sparing.load = changes::load_program;
  return sparing;
}

}  // namespace

Target make_target(const simd::InstructionSet& isa) {
  Target target = host::make_target(spec(isa));
  simd::InstructionSet set = isa;
  set.name = {};  // the caller's text, which no kernel reads
  target.choose = [set, choose = target.choose](const Site& site) {
    const simd::Assumption assumed(set);
    return choose(site);
  };
  target.pack = [set, pack = target.pack](const Site& site, size_t operand) {
    const simd::Assumption assumed(set);
    return pack(site, operand);
  };
  return target;
}

std::shared_ptr<Device> make_device() {
  host::DeviceSpec dense = spec(own_instruction_set());
  dense.change_aware = host::make_device(change_aware_spec());
  return host::make_device(std::move(dense));
}

}  // namespace sluice::cpu
