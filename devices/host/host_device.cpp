#include "devices/host/host_device.hpp"

#include <algorithm>

#include "core/base/cores.hpp"
#include "core/base/error.hpp"
#include "devices/host/control_kernel.hpp"
#include "devices/host/host_program.hpp"
#include "devices/host/plain_kernels.hpp"

namespace sluice::host {
namespace {

/// The device's own kernels, and then those that run whatever is left.
std::vector<Kernel> kernels_of(const DeviceSpec& spec) {
  std::vector<Kernel> kernels = spec.kernels;
  if (spec.prefers_own_kernels) kernels.push_back({kControlKernel, accept_control});
  kernels.insert(kernels.end(), {kCopyKernel, kReferenceKernel});
  return kernels;
}

class HostDevice final : public Device {
 public:
  explicit HostDevice(DeviceSpec spec)
      : Device({.change_aware = spec.change_aware}), spec_(std::move(spec)) {}

  [[nodiscard]] std::string name() const override { return spec_.name; }
  [[nodiscard]] std::string summary() const override { return spec_.summary; }
  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] std::string hardware() const override { return "cpu"; }
  [[nodiscard]] int concurrency() const override { return available_cores(); }

  [[nodiscard]] std::unique_ptr<LoadedProgram> load(const Program& program) const override {
    const auto find = [this](std::string_view wanted) -> const Kernel& {
      return *std::ranges::find(kernels_, wanted, &Kernel::name);
    };
    std::unique_ptr<LoadedProgram> own = spec_.load != nullptr ? spec_.load(program, *this, find) : nullptr;
    return own ? std::move(own) : load_program(program, *this, find);
  }

 private:
  DeviceSpec spec_;
  std::vector<Kernel> kernels_ = kernels_of(spec_);
  Target target_ = make_target(spec_);
};

}  // namespace

Target make_target(const DeviceSpec& spec) {
  const std::vector<Kernel> kernels = kernels_of(spec);
  Target target{.name = fmt::format("device {} ({})", spec.name, spec.summary),
                .id = spec.target_id,
                .fingerprint = spec.fingerprint,
                .precisions = {Precision::f32, Precision::int8},
                .precision_advice = "it has f32 and int8, and bf16 needs AVX-512 BF16",
                .narrow_products = spec.narrow_elements,
                .gains_by_calibration = spec.gains_by_calibration,
                .heeds_gates = spec.heeds_gates,
                .fuses_chains = spec.fuses_chains,
                .passes = spec.passes};
  if (target.multiplies(Element::bf16)) {
    target.precisions.push_back(Precision::bf16);
    target.precision_advice = "it has f32, bf16 and int8";
  }
  if (target.multiplies(Element::f16)) {
    target.precisions.push_back(Precision::f16);
    target.precision_advice = "it has f32, f16 and int8";
  }
  for (const Kernel& kernel : kernels) {
    if (spec.prefers_own_kernels && spec.load == nullptr && kernel.rows != Rows::all_at_once)
      target.row_kernels.emplace_back(kernel.name);
  }
  target.choose = [kernels, prefers_own = spec.prefers_own_kernels](const Site& site) -> KernelChoice {
    for (const Kernel& kernel : kernels) {
      if (std::optional<Ports> ports = kernel.accept(site))
        return {std::string(kernel.name), std::move(*ports), prefers_own && &kernel == &kernels.back()};
    }
    fail("there is no kernel for {}", site.op.name());
  };
  target.pack = [kernels, choose = target.choose](const Site& site, size_t operand) {
    return std::ranges::find(kernels, choose(site).kernel, &Kernel::name)->pack(site, operand);
  };
  return target;
}

std::shared_ptr<Device> make_device(DeviceSpec spec) { return std::make_shared<HostDevice>(std::move(spec)); }

}  // namespace sluice::host
