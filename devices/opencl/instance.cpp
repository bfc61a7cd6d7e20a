#include "devices/opencl/instance.hpp"

#include <algorithm>

#include "core/runtime/counters.hpp"
#include "core/runtime/worker.hpp"
#include "devices/opencl/compilation.hpp"
#include "devices/opencl/execution.hpp"
#include "devices/opencl/tuning.hpp"

// A request calls the driver only on a worker thread, which it abandons if the driver hangs.

namespace sluice::opencl {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

class Instance final : public ProgramInstance {
 public:
  explicit Instance(std::shared_ptr<SharedPlan> shared) : shared_(std::move(shared)) {}
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance() override { close(2s); }

  Tensors run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) override {
    const Plan& plan = shared_->plan;
    const Clock::time_point start = Clock::now();
    const Clock::duration limit = options.timeout != 0s ? options.timeout : default_timeout();
    if (!execution_) {
      execution_ = std::make_shared<Execution>(shared_);
      worker_ = std::make_unique<Worker>();
    }
    // CUDA's memory may turn out not to be shared, as when the GPU is full. Its frames are then mapped.
    std::shared_ptr<const RunInputs> given = try_run(inputs, frames, options, limit, start >= next_import_);
    if (!given) {
      next_import_ = start + 10s;
      given = try_run(inputs, frames, options, limit, false);
    }
    if (options.counters != nullptr) options.counters->add(Counters::kImported, given->frames.imported);
    last_run_ = Clock::now() - start;

    if (given->profile)
      options.command_seconds->insert(options.command_seconds->end(), execution_->seconds().begin(),
                                      execution_->seconds().end());
    for (size_t i = 0; plan.has_error_flags && i < plan.steps.size(); ++i)
      require(execution_->error_flags()[i] == std::byte{0}, "{}: an index is outside its axis",
              plan.steps[i].label);
    outputs_.clear();
    for (size_t i = 0; i < plan.outputs.size(); ++i)
      outputs_.push_back(given->outputs[i] ? options.destinations[i] : execution_->outputs()[i]);
    return outputs_;
  }

 private:
  /// Null if frames that were to be imported could not be.
  std::shared_ptr<const RunInputs> try_run(Tensors inputs, std::span<const Sampling> frames,
                                           const RunOptions& options, Clock::duration limit, bool imports) {
    const Plan& plan = shared_->plan;
    const auto given = std::make_shared<RunInputs>();
    if (plan.sample)
      given->frames = FrameTransfer::lay_out(*plan.sample, frames, shared_->provider->adapter, imports);
    std::ranges::transform(frames, std::back_inserter(given->least_scores), &Sampling::least_score);
    std::ranges::transform(inputs, std::back_inserter(given->inputs), DeviceBuffer::of);
    std::ranges::transform(options.destinations, std::back_inserter(given->outputs), DeviceBuffer::of);
    given->outputs.resize(plan.outputs.size());
    given->profile = options.command_seconds != nullptr;

    if (!execution_->is_ready_for(*given) && !call(limit, &Execution::prepare, given)) return nullptr;
    execution_->stage(*given, inputs);
    return call(limit, &Execution::run, given) ? given : nullptr;
  }

  /// The default timeout is long: with no device to fail over to, a false alarm costs more than the wait. How
  /// long the first run should take is not known.
  [[nodiscard]] Clock::duration default_timeout() const {
    return last_run_ == 0s ? 15min : std::max<Clock::duration>(1min, 10 * last_run_);
  }

  bool call(Clock::duration limit, bool (Execution::*action)(const RunInputs&),
            const std::shared_ptr<const RunInputs>& given) {
    const auto worked = std::make_shared<bool>();
    worker_->start([=, execution = execution_] {
      *worked = translate_errors([&] { return (*execution.*action)(*given); });
    });
    try {
      while (!worker_->wait(limit)) {
        require(Compilation::was_within(limit), Cause::device_lost,
                "OpenCL: the device did not answer within {:.1f} s",
                std::chrono::duration<double>(limit).count());
      }
    } catch (const Error&) {
      execution_->mark_lost();
      close(100ms);
      throw;
    }
    return *worked;
  }

  /// Releasing OpenCL objects can hang too, so the worker does it.
  void close(Clock::duration limit) {
    if (!worker_) return;
    try {
      if (worker_->wait(0s)) {
        worker_->start([execution = std::move(execution_)] {});
        worker_->wait(limit);
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): that call was given up
    }
    execution_.reset();
    worker_.reset();
  }

  std::shared_ptr<SharedPlan> shared_;
  std::shared_ptr<Execution> execution_;
  std::unique_ptr<Worker> worker_;
  std::vector<Tensor> outputs_;
  Clock::duration last_run_{};
  Clock::time_point next_import_;
};

struct Loaded final : LoadedProgram {
  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override {
    return std::make_unique<Instance>(shared);
  }

  std::shared_ptr<SharedPlan> shared;
  std::optional<IdleTuner> tuner;
};

}  // namespace

std::unique_ptr<LoadedProgram> load_program(const Program& program,
                                            const std::shared_ptr<ContextProvider>& provider) {
  return translate_errors([&] {
    Plan plan(program, provider->adapter.hardware);
    const std::shared_ptr<Context> context = provider->context();
    // What could never run is refused before any kernel is built.
    context->require_room(plan.constant_bytes, "its weights");
    context->require_room(plan.arena_bytes, "a request");
    std::vector<Candidates> untuned;
    try {
      untuned = apply_tuning(plan, program, *provider);
      fit_work_groups(plan, program, *context);
    } catch (const cl::Error&) {
      context->lost = true;
      throw;
    }
    auto loaded = std::make_unique<Loaded>();
    loaded->shared = std::make_shared<SharedPlan>(std::move(plan), provider);
    loaded->shared->resident();
    if (!untuned.empty()) loaded->tuner.emplace(loaded->shared, std::move(untuned));
    return loaded;
  });
}

}  // namespace sluice::opencl
