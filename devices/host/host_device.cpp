#include "devices/host/host_device.hpp"

#include <algorithm>

#include "core/base/cores.hpp"
#include "core/base/error.hpp"
#include "devices/host/control_kernel.hpp"
#include "devices/host/host_program.hpp"
#include "devices/host/plain_kernels.hpp"

namespace sluice::host {
namespace {

class HostDevice final : public Device, public Target {
 public:
  explicit HostDevice(DeviceSpec spec) : Device({.change_aware = spec.change_aware}), spec_(std::move(spec)) {
    if (spec_.prefers_own_kernels) spec_.kernels.push_back({kControlKernel, accept_control});
    spec_.kernels.push_back(kCopyKernel);
    spec_.kernels.push_back(kReferenceKernel);
  }

  [[nodiscard]] std::string name() const override { return spec_.name; }
  [[nodiscard]] std::string summary() const override { return spec_.summary; }
  [[nodiscard]] const Target& target() const override { return *this; }
  [[nodiscard]] std::string hardware() const override { return "cpu"; }
  [[nodiscard]] int concurrency() const override { return available_cores(); }
  [[nodiscard]] std::string id() const override { return spec_.target_id; }

  [[nodiscard]] std::unique_ptr<LoadedProgram> load(const Program& program) const override {
    const auto find = [this](std::string_view wanted) -> const Kernel& { return kernel(wanted); };
    std::unique_ptr<LoadedProgram> own = spec_.load != nullptr ? spec_.load(program, *this, find) : nullptr;
    return own ? std::move(own) : load_program(program, *this, find);
  }

  void check_precision(Precision precision) const override {
    require(precision != Precision::f16, "device {} cannot compute at precision f16", spec_.name);
    require(precision != Precision::bf16 || multiplies(Element::bf16),
            "device {} ({}) cannot compute at precision bf16, which needs AVX-512 BF16", spec_.name,
            spec_.summary);
  }

  [[nodiscard]] bool multiplies(Element element) const override {
    return std::ranges::count(spec_.narrow_elements, element) != 0;
  }

  [[nodiscard]] bool runs_by_rows(const Command& command) const override {
    return spec_.prefers_own_kernels && spec_.load == nullptr &&
           kernel(command.kernel).rows != Rows::all_at_once;
  }

  [[nodiscard]] KernelChoice choose(const Site& site) const override {
    for (const Kernel& candidate : spec_.kernels) {
      if (std::optional<Ports> ports = candidate.accept(site)) {
        const bool fallback = spec_.prefers_own_kernels && &candidate == &spec_.kernels.back();
        return {std::string(candidate.name), std::move(*ports), fallback};
      }
    }
    fail("device {} has no kernel for {}", spec_.name, site.op.name());
  }

  [[nodiscard]] Tensor pack(const Site& site, size_t operand) const override {
    return kernel(choose(site).kernel).pack(site, operand);
  }

 private:
  [[nodiscard]] const Kernel& kernel(std::string_view wanted) const {
    return *std::find_if(spec_.kernels.begin(), spec_.kernels.end(),
                         [&](const Kernel& k) { return k.name == wanted; });
  }

  DeviceSpec spec_;
};

}  // namespace

std::shared_ptr<Device> make_device(DeviceSpec spec) { return std::make_shared<HostDevice>(std::move(spec)); }

}  // namespace sluice::host
