#include "devices/host/host_program.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "core/base/cancel.hpp"
#include "core/base/cores.hpp"
#include "core/base/error.hpp"
#include "devices/host/control_kernel.hpp"
#include "devices/host/parallel.hpp"

namespace sluice::host {
namespace {

/// A command or a band.
struct Step {
  const Command* command = nullptr;  // the first
  size_t commands = 1;
  size_t pointer = 0;    // the first, among those of all commands
  int64_t elements = 0;  // of the first command's results
  Runner runner;
  std::shared_ptr<const BandRunner> band;
};

class Instance final : public ProgramInstance {
 public:
  Instance(const Program& program, std::vector<Step> steps)
      : program_(program), steps_(std::move(steps)), arena_(allocate_aligned(program.arena_bytes)) {
    for (const View& view : program.outputs) outputs_.push_back(Tensor::borrow(view.type, address(view)));
    for (const Command& command : program.commands) {
      for (const View& view : command.inputs) {
        if (program.storages[view.storage].space == Space::input)
          borrowed_.emplace_back(pointers_.size(), &view);
        pointers_.push_back(address(view));
      }
      for (const View& view : command.outputs) pointers_.push_back(address(view));
    }
  }

  Tensors run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) override {
    for (const auto& [pointer, view] : borrowed_)
      pointers_[pointer] = inputs[program_.storages[view->storage].position].data() + offset(*view);
    if (options.nested) {
      run_steps(frames, options.threads, nullptr);
    } else {
      const Running running;
      const FlushDenormals flush;
      run_steps(frames,
                options.threads > 0 ? std::min(options.threads, available_cores()) : available_cores(),
                options.command_seconds);
    }
    return outputs_;
  }

 private:
  static int64_t offset(const View& view) {
    return view.place.offset * static_cast<int64_t>(size_of(view.type.element));
  }

  /// Null where it is not the request's to know: in the caller's memory, or a band's.
  [[nodiscard]] std::byte* address(const View& view) const {
    const Storage& storage = program_.storages[view.storage];
    if (storage.space == Space::constant) return storage.data.data() + offset(view);
    return storage.space == Space::arena ? arena_.get() + storage.position + offset(view) : nullptr;
  }

  void run_step(const Step& step, std::span<const Sampling> frames, int threads, double* seconds) {
    const std::span pointers = std::span(pointers_).subspan(step.pointer);
    if (step.band) return step.band->run(pointers, threads, seconds);
    const Command& command = *step.command;
    const size_t inputs = command.inputs.size();
    try {
      step.runner(
          {pointers.first(inputs), pointers.subspan(inputs, command.outputs.size()), frames, threads});
    } catch (const Error& error) {
      fail("{}: {}", command.label.empty() ? command.op.name() : command.label, error.what());
    }
  }

  /// A band's time is divided among its commands as this thread's was.
  void time_step(const Step& step, std::span<const Sampling> frames, int threads,
                 std::vector<double>& seconds) {
    using Clock = std::chrono::steady_clock;
    constexpr double kLeast = 1e-12;
    std::vector<double> parts(step.commands, kLeast);
    const Clock::time_point start = Clock::now();
    run_step(step, frames, threads, parts.data());
    const double whole = std::chrono::duration<double>(Clock::now() - start).count();
    const double sum = std::accumulate(parts.begin(), parts.end(), 0.0);
    for (const double part : parts) seconds.push_back(whole * part / sum);
  }

  void run_steps(std::span<const Sampling> frames, int cores, std::vector<double>* seconds) {
    // Asking costs nothing beside a layer of this size, and a run of such layers may take seconds.
    constexpr int64_t kLargeResult = 1 << 18;
    for (const Step& step : steps_) {
      if (step.elements >= kLargeResult) Cancellable::check();
      const int threads = cores > 1 && Running::alone() ? cores : 1;
      seconds != nullptr ? time_step(step, frames, threads, *seconds)
                         : run_step(step, frames, threads, nullptr);
    }
  }

  const Program& program_;
  std::vector<Step> steps_;
  std::shared_ptr<std::byte> arena_;
  std::vector<Tensor> outputs_;
  std::vector<std::byte*> pointers_;
  std::vector<std::pair<size_t, const View*>> borrowed_;  // the pointers into the caller's memory
};

struct Loaded final : LoadedProgram {
  explicit Loaded(const Program& source) : program(source) {}

  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override {
    return std::make_unique<Instance>(program, steps);
  }

  const Program& program;
  std::vector<Step> steps;
};

}  // namespace

std::unique_ptr<LoadedProgram> load_program(const Program& program, const Device& device,
                                            const BandRunner::KernelFinder& find) {
  auto loaded = std::make_unique<Loaded>(program);
  auto band = program.bands.begin();
  for (size_t index = 0, pointer = 0; index < program.commands.size();) {
    const Command& command = program.commands[index];
    Step& step = loaded->steps.emplace_back(Step{&command, 1, pointer});
    for (const View& view : command.outputs) step.elements += view.type.count();
    if (band != program.bands.end() && band->first == index) {
      step.commands = band->count;
      step.band = std::make_shared<const BandRunner>(program, *band++, find);
    } else {
      step.runner =
          command.bodies.empty() ? find(command.kernel).bind(command) : bind_control(command, device);
    }
    for (const size_t end = index + step.commands; index < end; ++index)
      pointer += program.commands[index].inputs.size() + program.commands[index].outputs.size();
  }
  return loaded;
}

}  // namespace sluice::host
