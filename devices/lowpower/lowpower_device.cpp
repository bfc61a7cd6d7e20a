#include "devices/lowpower/lowpower_device.hpp"

#include <algorithm>
#include <utility>

#include "core/compiler/compile.hpp"
#include "core/runtime/compile_cache.hpp"
#include "core/runtime/counters.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "devices/host/host_program.hpp"
#include "devices/host/plain_kernels.hpp"
#include "devices/lowpower/kernels/kernels.hpp"
#include "devices/lowpower/passes/layers.hpp"
#include "devices/lowpower/passes/plan.hpp"

namespace sluice::lowpower {
namespace {

constexpr std::array kKernels{&kEncodeKernel,    &kRaiseKernel,     &kDecodeKernel,      &kAffineKernel,
                              &kDepthwiseKernel, &kRecurrentKernel, &kRequantizeKernel,  &kTableKernel,
                              &kPoolKernel,      &kMagnitudeKernel, &kElementwiseKernel, &host::kCopyKernel};
/// The host's own, for pads, gathers and scatters of integers.
constexpr std::array kMovers{&cpu::kShuffleKernel, &host::kReferenceKernel};

std::optional<KernelChoice> own_choice(const Site& site) {
  const auto first_of = [&](const auto& kernels) -> std::optional<KernelChoice> {
    for (const Kernel* kernel : kernels) {
      if (std::optional<Ports> ports = kernel->accept(site))
        return KernelChoice{std::string(kernel->name), std::move(*ports)};
    }
    return std::nullopt;
  };
  if (std::optional<KernelChoice> choice = first_of(kKernels)) return choice;
  return only_moves(site.op) && site.results[0].element == Element::i16 ? first_of(kMovers) : std::nullopt;
}

const Kernel& kernel_named(std::string_view name) {
  const auto* own = std::ranges::find(kKernels, name, &Kernel::name);
  return own != kKernels.end() ? **own : **std::ranges::find(kMovers, name, &Kernel::name);
}

Target make_target(const std::shared_ptr<Device>& fallback) {
  // Of a float op, the passes learn what the fallback device thinks, and that only simple epilogues are
  // worth fusing.
  const auto choose = [fallback](const Site& site) {
    if (std::optional<KernelChoice> own = own_choice(site)) return std::move(*own);
    KernelChoice choice = fallback->target().choose(site);
    choice.fallback = choice.fallback || !has_simple_epilogue(site.op, site.operands);
    choice.refusal = "it is not in fixed point";
    return choice;
  };
  return {.name = "device lowpower",
          .id = "lowpower+" + fallback->target().id,
          .fingerprint = fingerprint_of("devices/lowpower"),
          .precisions = {Precision::int8},
          .precision_advice = "its weights are int16, or int8 if that is asked for",
          .quantises = true,
          .takes_frames = false,
          .choose = choose,
          .pack = [choose](const Site& site,
                           size_t operand) { return kernel_named(choose(site).kernel).pack(site, operand); },
          .fallback = std::make_shared<const Target>(fallback->target()),
          .passes = own_passes(fallback)};
}

/// Holds a host program to one thread, and reports its saturations.
class Instance final : public ProgramInstance {
 public:
  explicit Instance(std::unique_ptr<ProgramInstance> program) : program_(std::move(program)) {}

  Tensors run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) override {
    saturations() = {};
    const Tensors outputs =
        program_->run(inputs, frames, {.threads = 1, .command_seconds = options.command_seconds});
    if (options.counters != nullptr) {
      options.counters->add(Counters::kSaturations, saturations().values);
      options.counters->add(Counters::kCellSaturations, saturations().cells);
    }
    return outputs;
  }

 private:
  std::unique_ptr<ProgramInstance> program_;
};

class Loaded final : public LoadedProgram {
 public:
  explicit Loaded(std::unique_ptr<LoadedProgram> program) : program_(std::move(program)) {}

  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override {
    return std::make_unique<Instance>(program_->instantiate());
  }

 private:
  std::unique_ptr<LoadedProgram> program_;
};

class LowPowerDevice final : public Device {
 public:
  explicit LowPowerDevice(std::shared_ptr<Device> fallback) : fallback_(std::move(fallback)) {}

  [[nodiscard]] std::string name() const override { return "lowpower"; }
  [[nodiscard]] std::string summary() const override { return "16-bit integers on one core, in software"; }
  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] int concurrency() const override { return 1; }
  [[nodiscard]] std::shared_ptr<Device> fallback_device() const override { return fallback_; }
  [[nodiscard]] std::unique_ptr<LoadedProgram> load(const Program& program) const override {
    return std::make_unique<Loaded>(host::load_program(program, *this, kernel_named));
  }

 private:
  std::shared_ptr<Device> fallback_;
  Target target_ = make_target(fallback_);
};

}  // namespace

std::shared_ptr<Device> make_device(std::shared_ptr<Device> fallback) {
  return std::make_shared<LowPowerDevice>(std::move(fallback));
}

Calibrated calibrate(const Graph& imported, const Specialisation& inputs, const CompileOptions& options,
                     const std::shared_ptr<Device>& fallback) {
  Calibrated result;
  Target target = make_target(fallback);
  target.passes = own_passes(fallback, &result.ranges);
  result.report = compile(imported, target, options, inputs).fixed_point.value_or(FixedPointReport());
  return result;
}

}  // namespace sluice::lowpower
