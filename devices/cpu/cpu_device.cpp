#include "devices/cpu/cpu_device.hpp"

#include "core/base/cores.hpp"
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

Runner bind_sample(const Command& command) { return host::bind_sample(command, cpu::sample_frame); }

host::DeviceSpec spec(const InstructionSet& set) {
  const std::string isa = set.full_name();
  std::vector<Element> narrow;
  const std::optional<GemmKernel> bytes = find_gemm(set, Element::u8, Element::i8);
  if (bytes) narrow.push_back(Element::u8);
  for (const Element half : {Element::bf16, Element::f16}) {
    if (find_gemm(set, half, half)) narrow.push_back(half);
  }
  const int cores = available_cores();
  return {.name = "cpu",
          .summary = fmt::format("{} core{}, {}", cores, cores == 1 ? "" : "s", isa),
          .target_id =
              fmt::format("cpu-{}{}", isa, set.has_bf16 && !set.has_fast_bf16 && !set.has_amx ? "-slow" : ""),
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
                  kExtremesKernel,
                  kSeparableKernel,
                  kRowsKernel,
                  kElementwiseKernel,
                  attention_kernel(set),
                  sparse_kernel(set),
                  chain_kernel(set),
                  kMatVecKernel,
                  kCachedAttentionKernel,
                  kConvertKernel,
                  kGatherKernel,
                  kGridSampleKernel,
                  kTopKKernel,
                  kPadKernel,
                  kCopyKernel,
              },
          .narrow_elements = narrow,
          // Less than this is lost again in the conversions.
          .gains_by_calibration = bytes && bytes->gain >= 2,
          .fuses_chains = true,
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

std::shared_ptr<Device> make_device() { return make_device(simd::native_instruction_set()); }

std::shared_ptr<Device> make_device(const InstructionSet& isa) {
  host::DeviceSpec dense = spec(isa);
  dense.change_aware = host::make_device(change_aware_spec(dense));
  dense.heeds_gates = true;
  return host::make_device(std::move(dense));
}

}  // namespace sluice::cpu
