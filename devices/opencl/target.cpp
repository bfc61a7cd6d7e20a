#include "devices/opencl/target.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/error.hpp"
#include "core/graph/ops/composite.hpp"
#include "core/graph/ops/linear.hpp"
#include "core/graph/ops/movement.hpp"
#include "devices/opencl/kernels/kernels.hpp"

namespace sluice::opencl {
namespace {

// The first that accepts a site runs it.
constexpr std::array kKernels{&kElementwiseKernel, &kDepthwiseKernel, &kConvKernel, &kSeparableKernel,
                              &kMatMulKernel,      &kPoolKernel,      &kRowsKernel, &kResizeKernel,
                              &kPadKernel,         &kGatherKernel,    &kGridKernel, &kRankKernel,
                              &kSampleKernel};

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

bool convolves(const Op& op) { return op.as<ops::Conv>() != nullptr || op.as<ops::Separable>() != nullptr; }

bool fits_half(const Tensor& data) {
  constexpr float kLargestHalf = 65504;
  return std::ranges::none_of(data.as<float>(), [](float value) { return std::abs(value) > kLargestHalf; });
}

}  // namespace

std::string OpenClTarget::id() const {
  return fmt::format("opencl-{}{}+{}", traits_.name,
                     traits_.channel_block == 0 ? "" : fmt::format("-blocks-of-{}", traits_.channel_block),
                     fallback_.id());
}

void OpenClTarget::check_precision(Precision precision) const {
  require(precision == Precision::as_file || precision == Precision::f32 || precision == Precision::f16,
          "device opencl cannot compute at precision {}: it has f32 and f16", name_of(precision));
}

KernelChoice OpenClTarget::choose(const Site& site) const {
  std::optional<Found> found = type_refusal(site).empty() ? find_kernel(site) : std::nullopt;
  if (!found || (site.op.as<ops::Separable>() != nullptr &&
                 separable_work(site) > static_cast<double>(traits_.separable_work)))
    return {"none", free_ports(site), true};
  return {std::string(found->kernel->name), std::move(found->ports)};
}

// A window's neighbouring pixels then lie close together, however many channels there are.
int64_t OpenClTarget::channel_block(const Site& site) const {
  const int64_t block = traits_.channel_block;
  const int64_t channels = site.results[0].shape[1];
  if (block == 0 || channels <= block || channels % block != 0) return 0;
  const std::string kernel = choose(site).kernel;
  return kernel == kDepthwiseKernel.name || kernel == kPoolKernel.name ? block : 0;
}

Tensor OpenClTarget::pack(const Site& site, size_t /*operand*/) const {
  fail("no OpenCL kernel packs an operand of {}", site.op.name());
}

std::string OpenClTarget::refusal(const Site& site) const {
  if (!choose(site).fallback) return {};
  if (std::string reason = type_refusal(site); !reason.empty()) return reason;
  return fmt::format("there is no OpenCL kernel for this {}{}", site.op.name(),
                     site.operands.empty() ? "" : " of " + to_string(site.operands[0].type));
}

// Nearly all the bytes that a network moves are the operands of its products and the results of its
// convolutions, so only those become halves. The rest, such as attention scores, the squares of a spelled-out
// norm, decoded boxes and the model's outputs, keep the range and precision of f32.
void OpenClTarget::narrow(Program& program, Precision precision) const {
  if (precision != Precision::f16) return;
  std::vector<bool> wanted(program.storages.size());
  for (const Command& command : program.commands) {
    const Op& op = ops::innermost(command.op);
    if ((!convolves(op) && op.as<ops::MatMul>() == nullptr) ||
        command.outputs[0].type.element != Element::f32)
      continue;
    wanted[command.inputs[0].storage] = true;
    wanted[command.inputs[1].storage] = true;
    if (convolves(op)) wanted[command.outputs[0].storage] = true;
  }
  for (const View& view : program.outputs) wanted[view.storage] = false;
  for (size_t index = 0; index < wanted.size(); ++index) {
    Storage& storage = program.storages[index];
    if (!wanted[index] || storage.space == Space::input || (storage.data && !fits_half(storage.data)))
      continue;
    storage.halved = true;
    storage.bytes /= 2;
    if (storage.data) storage.data = storage.data.cast(Element::f16);
  }
}

Launch generate(const Command& command, const Program& program, const Hardware& hardware, size_t variant) {
  KernelSource source(command, program, hardware);
  return (*std::ranges::find(kKernels, command.kernel, &Kernel::name))->generate(source, variant);
}

}  // namespace sluice::opencl
