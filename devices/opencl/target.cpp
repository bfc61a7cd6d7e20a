#include "devices/opencl/target.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/error.hpp"
#include "core/graph/ops/linear.hpp"
#include "core/graph/ops/movement.hpp"
#include "devices/opencl/kernels.hpp"

namespace sluice::opencl {
namespace {

// The first that accepts a site runs it.
constexpr std::array kKernels{&kElementwiseKernel, &kDepthwiseKernel, &kConvKernel,   &kMatMulKernel,
                              &kPoolKernel,        &kRowsKernel,      &kResizeKernel, &kPadKernel,
                              &kGatherKernel,      &kGridKernel,      &kRankKernel,   &kSampleKernel};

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

bool is_product(const Op& op) { return op.as<ops::Conv>() != nullptr || op.as<ops::MatMul>() != nullptr; }

bool fits_half(const Tensor& data) {
  constexpr float kLargestHalf = 65504;
  return std::ranges::none_of(data.as<float>(), [](float value) { return std::abs(value) > kLargestHalf; });
}

}  // namespace

void OpenClTarget::check_precision(Precision precision) const {
  require(precision == Precision::as_file || precision == Precision::f32 || precision == Precision::f16,
          "device opencl cannot compute at precision {}: it has f32 and f16", name_of(precision));
}

KernelChoice OpenClTarget::choose(const Site& site) const {
  if (type_refusal(site).empty()) {
    for (const Kernel* kernel : kKernels) {
      if (std::optional<Ports> ports = kernel->accept(site))
        return {std::string(kernel->name), std::move(*ports)};
    }
  }
  return {"none", free_ports(site), true};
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
    if (!is_product(command.op) || command.outputs[0].type.element != Element::f32) continue;
    wanted[command.inputs[0].storage] = true;
    wanted[command.inputs[1].storage] = true;
    if (command.op.as<ops::Conv>() != nullptr) wanted[command.outputs[0].storage] = true;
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
