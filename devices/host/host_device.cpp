#include "devices/host/host_device.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "core/base/error.hpp"
#include "devices/host/control_kernel.hpp"
#include "devices/host/parallel.hpp"
#include "devices/host/plain_kernels.hpp"

namespace sluice::host {
namespace {

/// Counts the requests that are running on the host's cores, on any device.
class Running {
 public:
  Running() { ++count_; }
  ~Running() { --count_; }
  static bool alone() { return count_.load(std::memory_order_relaxed) == 1; }

 private:
  static inline std::atomic<int> count_{0};
};

class Instance final : public ProgramInstance {
 public:
  Instance(const Program& program, std::vector<Runner> runners)
      : program_(program), runners_(std::move(runners)), arena_(allocate_aligned(program.arena_bytes)) {
    for (const View& view : program.outputs) outputs_.push_back(Tensor::borrow(view.type, address(view, {})));
  }

  Tensors run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) override {
    if (options.nested) {
      run_commands(inputs, frames, options.threads, nullptr);
      return outputs_;
    }
    const Running running;
    const int cores = options.threads > 0 ? std::min(options.threads, available_cores()) : available_cores();
    if (cores > 1 && Running::alone()) {
      with_workers([&] { run_commands(inputs, frames, cores, options.command_seconds); });
    } else {
      run_commands(inputs, frames, 1, options.command_seconds);
    }
    return outputs_;
  }

 private:
  [[nodiscard]] std::byte* address(const View& view, Tensors inputs) const {
    const Storage& storage = program_.storages[view.storage];
    std::byte* base = storage.space == Space::arena      ? arena_.get() + storage.position
                      : storage.space == Space::constant ? storage.data.data()
                                                         : inputs[storage.position].data();
    return base + view.place.offset * static_cast<int64_t>(size_of(view.type.element));
  }

  void run_commands(Tensors inputs, std::span<const Sampling> frames, int cores,
                    std::vector<double>* seconds) {
    using Clock = std::chrono::steady_clock;
    for (size_t index = 0; index < runners_.size(); ++index) {
      const Command& command = program_.commands[index];
      pointers_.clear();
      for (const View& view : command.inputs) pointers_.push_back(address(view, inputs));
      for (const View& view : command.outputs) pointers_.push_back(address(view, inputs));
      const std::span all(pointers_);
      const Call call{all.first(command.inputs.size()), all.last(command.outputs.size()), frames,
                      Running::alone() ? cores : 1};
      const Clock::time_point start = seconds != nullptr ? Clock::now() : Clock::time_point();
      in_context(command.label.empty() ? command.op.name() : command.label, [&] { runners_[index](call); });
      if (seconds != nullptr) seconds->push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
  }

  const Program& program_;
  std::vector<Runner> runners_;
  std::shared_ptr<std::byte> arena_;
  std::vector<Tensor> outputs_;
  std::vector<std::byte*> pointers_;
};

struct Loaded final : LoadedProgram {
  explicit Loaded(const Program& source) : program(source) {}

  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override {
    return std::make_unique<Instance>(program, runners);
  }

  const Program& program;
  std::vector<Runner> runners;
};

class HostDevice final : public Device, public Target {
 public:
  explicit HostDevice(DeviceSpec spec) : spec_(std::move(spec)) {
    if (spec_.prefers_own_kernels) spec_.kernels.push_back({kControlKernel, accept_control});
    spec_.kernels.push_back(kCopyKernel);
    spec_.kernels.push_back(kReferenceKernel);
  }

  [[nodiscard]] std::string name() const override { return spec_.name; }
  [[nodiscard]] std::string summary() const override { return spec_.summary; }
  [[nodiscard]] const Target& target() const override { return *this; }
  [[nodiscard]] int concurrency() const override { return available_cores(); }
  [[nodiscard]] std::string id() const override { return spec_.target_id; }

  [[nodiscard]] std::unique_ptr<LoadedProgram> load(const Program& program) const override {
    auto loaded = std::make_unique<Loaded>(program);
    for (const Command& command : program.commands)
      loaded->runners.push_back(command.bodies.empty() ? kernel(command.kernel).bind(command)
                                                       : bind_control(command, *this));
    return loaded;
  }

  void check_precision(Precision precision) const override {
    require(precision == Precision::as_file || precision == Precision::f32,
            "device {} cannot compute at precision {}: it has f32 only", spec_.name, name_of(precision));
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
