#include "devices/opencl/target.hpp"

#include <algorithm>
#include <array>

#include "core/base/error.hpp"
#include "core/graph/ops/composite.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/runtime/compile_cache.hpp"
#include "devices/opencl/kernels/kernels.hpp"
#include "devices/opencl/passes/passes.hpp"

namespace sluice::opencl {
namespace {

// The first that accepts a site runs it.
constexpr std::array kKernels{
    &kElementwiseKernel, &kDepthwiseKernel, &kConvKernel,   &kSeparableKernel,
    &kMatMulKernel,      &kPoolKernel,      &kRowsKernel,   &kResizeKernel,
    &kPadKernel,         &kGatherKernel,    &kGridKernel,   &kRankKernel,
    &kAttentionKernel,   &kSampleKernel,    &kMatVecKernel, &kCachedAttentionKernel};

/// Why no kernel can take these types, whatever the op; a copy takes any.
std::string type_refusal(const Site& site) {
  if (site.op.as<ops::Broadcast>() != nullptr) return {};
  if (site.results.empty()) return "it has no results";
  Types types(site.results.begin(), site.results.end());
  for (const Operand& operand : site.operands) types.push_back(operand.type);
  for (const Type& type : types) {
    if (type.element == Element::f64 || type.element == Element::bf16 || type.element == Element::u64)
      return fmt::format("OpenCL kernels do not compute with {}", name_of(type.element));
    if (type.count() == 0) return "OpenCL kernels do not take empty tensors";
  }
  return {};
}

struct Found {
  const Kernel* kernel;
  Ports ports;
};

std::optional<Found> find_kernel(const Site& site);

std::optional<Found> find_spliced(const ops::Spliced& spliced, const Site& site) {
  const Operands own = site.operands.first(site.operands.size() - ops::extra_operands(spliced.epilogue));
  if (own.empty() || site.results[0].element != Element::f32) return std::nullopt;
  std::optional<Found> found = find_kernel({spliced.producer.op, own, site.results});
  if (found) found->ports.inputs.resize(site.operands.size());
  return found;
}

std::optional<Found> find_blocked(const ops::Blocked& blocked, const Site& site) {
  const Type result = blocked.unblocked(site.results[0]);
  std::optional<Found> found =
      find_kernel({blocked.inner.op, blocked.unblocked(site.operands), {&result, 1}});
  if (!found || !found->kernel->takes_blocks || blocked.block % 4 != 0) return std::nullopt;
  const auto* conv = ops::innermost(site.op).as<ops::Conv>();
  const auto is_blocked = [&](size_t i) { return site.operands[i].type.rank() == ops::Blocked::kRank; };
  if (conv != nullptr && (is_blocked(1) || (conv->groups != 1 && found->kernel != &kDepthwiseKernel)))
    return std::nullopt;
  const Port within_block{{2}};
  if (is_blocked(0)) found->ports.inputs[0] = within_block;
  if (blocked.blocks_result) found->ports.outputs[0] = within_block;
  return found;
}

std::optional<Found> find_kernel(const Site& site) {
  if (const auto* blocked = site.op.as<ops::Blocked>()) return find_blocked(*blocked, site);
  if (const auto* spliced = site.op.as<ops::Spliced>()) return find_spliced(*spliced, site);
  for (const Kernel* kernel : kKernels) {
    if (std::optional<Ports> ports = kernel->accept(site)) return Found{kernel, std::move(*ports)};
  }
  return std::nullopt;
}

/// In the unit of Traits::separable_work. Each tile of filters computes the depthwise layer again.
double separable_work(const Site& site) {
  constexpr int64_t kFiltersATile = 32;
  const Type& result = site.results[0];
  const int64_t pixels = result.count() / result.shape[1];
  const Type& depthwise_weights = site.operands[site.operands.size() - 2].type;
  return static_cast<double>(pixels * divide_up(result.shape[1], kFiltersATile)) *
         static_cast<double>(depthwise_weights.count());
}

KernelChoice choose(const Site& site, const Traits& traits) {
  std::string refusal = type_refusal(site);
  if (refusal.empty()) {
    std::optional<Found> found = find_kernel(site);
    if (found && (site.op.as<ops::Separable>() == nullptr ||
                  separable_work(site) <= static_cast<double>(traits.separable_work)))
      return {std::string(found->kernel->name), std::move(found->ports)};
    refusal = fmt::format("there is no OpenCL kernel for this {}{}", site.op.name(),
                          site.operands.empty() ? "" : " of " + to_string(site.operands[0].type));
  }
  return {"none", free_ports(site), true, std::move(refusal)};
}

}  // namespace

Target make_target(const Traits& traits, const Target& fallback) {
  const int64_t block = traits.channel_block;
  return {.name = "device opencl",
          .id = fmt::format("opencl-{}{}+{}", traits.name,
                            block == 0 ? "" : fmt::format("-blocks-of-{}", block), fallback.id),
          .fingerprint = fingerprint_of("devices/opencl"),
          .precisions = {Precision::f32, Precision::f16},
          .precision_advice = "it has f32 and f16",
          .gathers_cells = true,
          .attends_in_f16 = traits.ptx,
          .narrow_storage = {Element::f16},
          .command_cost = 100'000'000,
          .choose = [traits](const Site& site) { return choose(site, traits); },
          .fallback = std::make_shared<const Target>(fallback),
          .passes = own_passes(block)};
}

Launch generate(const Command& command, const Program& program, const Hardware& hardware, size_t variant) {
  KernelSource source(command, program, hardware);
  return (*std::ranges::find(kKernels, command.kernel, &Kernel::name))->generate(source, variant);
}

}  // namespace sluice::opencl
