#include "devices/opencl/tuning.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <thread>
#include <utility>

#include "core/base/cancel.hpp"
#include "core/base/hash.hpp"
#include "core/runtime/compile_cache.hpp"
#include "devices/opencl/build_helpers.hpp"
#include "devices/opencl/events.hpp"
#include "devices/opencl/kernels/kernels.hpp"

namespace sluice::opencl {
namespace {

using namespace std::chrono_literals;

constexpr size_t kIdleTries = 6;
/// A short job is over before tuning could repay its builds.
constexpr auto kIdleDelay = 20s;

/// Times variants on scratch buffers of the plan's sizes.
class KernelTimer {
 public:
  KernelTimer(const Plan& plan, Context& context)
      : plan_(plan),
        context_(context),
        queue_(context.handle, context.adapter.device, CL_QUEUE_PROFILING_ENABLE),
        buffers_{context.allocate(plan.arena_bytes, "a request"),
                 context.allocate(plan.constant_bytes, "its weights")} {
    // An ordinary number as f16 and as f32: leftovers could be NaN or subnormal, which some devices take
    // slowly.
    constexpr cl_uchar kFiller = 0x2D;
    queue_.enqueueFillBuffer(buffers_[0], kFiller, 0, plan.arena_bytes);
    if (plan.constant_bytes != 0) queue_.enqueueFillBuffer(buffers_[1], kFiller, 0, plan.constant_bytes);
  }

  /// The best of the candidates, which the cache then keeps; null if none ran. `report` gains their times.
  const Launch* choose(const Candidates& candidates, std::string& report) {
    // Less is noise, or comes of the weights being in the cache here, as they are not in a run.
    constexpr double kClearGain = 4e-6;
    const Launch* best = nullptr;
    double least = INFINITY;
    for (const Launch& launch : candidates.launches) {
      const cl::Program program = context_.programs.build_alone(launch);
      const double seconds =
          program() != nullptr ? time(plan_.steps[candidates.steps[0]], launch, program) : INFINITY;
      report += fmt::format("{} {} {:.1f} us", &launch == candidates.launches.data() ? "" : ",",
                            launch.variant, 1e6 * seconds);
      if (seconds + kClearGain >= least) continue;
      least = seconds;
      best = &launch;
    }
    if (best != nullptr) write_cache_entry(kCacheFolder, candidates.key, best->variant);
    return best;
  }

 private:
  /// Infinity for a variant that the device refuses, or that fails on it. Other processes and decoders may
  /// use the GPU too, so the least of several times counts.
  double time(const Step& step, const Launch& launch, const cl::Program& program) {
    constexpr size_t kTimes = 7;
    try {
      if (launch.threads > max_group_size(context_, program, launch)) return INFINITY;
      BoundKernel bound(context_, program, launch);
      bound.bind(step.arguments, buffers_);
      double least = INFINITY;
      for (size_t undisturbed = 0; undisturbed < kTimes;) {
        const uint64_t runs = await_idleness();
        Events events;
        bound.enqueue(queue_, events.add("a kernel"));
        events.finish(queue_);
        if (runs != context_.runs_begun) continue;
        least = std::min(least, events.seconds(0));
        ++undisturbed;
      }
      return least;
    } catch (const cl::Error&) {
      return INFINITY;
    }
  }

  /// Gives the number of runs that had begun by then.
  [[nodiscard]] uint64_t await_idleness() const {
    while (true) {
      Cancellable::check();
      require(!context_.lost, Cause::device_lost, "OpenCL: the device was lost during tuning");
      const uint64_t runs = context_.runs_begun;
      if (context_.running == 0) return runs;
      std::this_thread::sleep_for(5ms);
    }
  }

  const Plan& plan_;
  Context& context_;
  cl::CommandQueue queue_;
  std::array<cl::Buffer, 3> buffers_;
};

std::string title_of(const Command& command) {
  return fmt::format("{} {} {} to {}", command.kernel, to_string(command.inputs[0].type),
                     command.inputs.size() > 1 ? to_string(command.inputs[1].shape()) : "",
                     to_string(command.outputs[0].shape()));
}

Launch variant_named(const std::string& name, const Launch& first,
                     const std::function<Launch(size_t)>& variant) {
  for (size_t index = 1; first.variant != name && index < first.variants; ++index) {
    if (Launch other = variant(index); other.variant == name) return other;
  }
  return first;
}

/// It can be cancelled.
void sleep_for(std::chrono::seconds time) {
  for (const auto end = std::chrono::steady_clock::now() + time; std::chrono::steady_clock::now() < end;) {
    Cancellable::check();
    std::this_thread::sleep_for(20ms);
  }
}

void tune_when_idle(SharedPlan& shared, const std::vector<Candidates>& untuned) {
  constexpr int kLowestPriority = 19;
  sleep_for(std::chrono::seconds(number_from("SLUICE_OPENCL_TUNE_AFTER").value_or(kIdleDelay.count())));
  setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), kLowestPriority);  // on Linux, of this thread alone
  const std::shared_ptr<const DeviceProgram> resident = shared.resident();
  std::vector<Launch> launches = resident->launches;
  Context& context = *resident->context;
  // A build in this process holds up its models. What the helper leaves waits until none has run for a while.
  const auto unbuilt = [&](std::span<const Candidates> some) {
    std::vector<const Launch*> found;
    for (const Candidates& candidates : some) {
      for (const Launch& launch : candidates.launches) {
        if (!context.programs.is_on_disk(launch)) found.push_back(&launch);
      }
    }
    return found;
  };
  build_in_helpers(context.adapter, unbuilt(untuned), 1);
  KernelTimer timer(shared.plan, context);
  for (const Candidates& candidates : untuned) {
    if (!unbuilt({&candidates, 1}).empty()) {
      for (uint64_t runs = UINT64_MAX; std::exchange(runs, context.runs_begun.load()) != context.runs_begun;)
        sleep_for(2s);
    }
    std::string report;
    const Launch* best = timer.choose(candidates, report);
    for (size_t i = 0; best != nullptr && i < candidates.steps.size(); ++i)
      launches[candidates.steps[i]] = *best;
  }
  shared.replace_launches(std::move(launches));
}

}  // namespace

std::vector<Candidates> apply_tuning(Plan& plan, const Program& program, ContextProvider& provider) {
  const Hardware& hardware = provider.adapter.hardware;
  const std::optional<size_t> forced = number_from("SLUICE_OPENCL_VARIANT");
  const std::optional<size_t> asked = number_from("SLUICE_OPENCL_TUNE");
  const size_t tries = asked.value_or(hardware.traits.gpu ? kIdleTries : 0);
  std::vector<Candidates> untuned;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    Launch& launch = plan.steps[step].launch;
    const auto variant = [&](size_t index) {
      return generate(program.commands[step], program, hardware, index);
    };
    if (forced) launch = variant(*forced % launch.variants);
    if (forced || launch.variants == 1) continue;
    // Steps that differ only in their numbers share a winner, but not a launch.
    const std::string key = "tuned-" + digest(provider.adapter.identity + launch.source);
    const auto alike = std::ranges::find_if(untuned, [&](const Candidates& other) {
      return other.key == key && other.launches[0].numbers == launch.numbers;
    });
    if (alike != untuned.end()) {
      alike->steps.push_back(step);
    } else if (const std::optional<std::string> winner = read_cache_entry(kCacheFolder, key)) {
      launch = variant_named(*winner, launch, variant);
    } else if (tries > 1) {
      Candidates& candidates =
          untuned.emplace_back(Candidates{key, title_of(program.commands[step]), {step}});
      for (size_t index = 0; index < std::min(tries, launch.variants); ++index)
        candidates.launches.push_back(variant(index));
    }
  }
  if (!asked || untuned.empty()) return untuned;

  const std::shared_ptr<Context> context = provider.context();
  KernelTimer timer(plan, *context);
  for (const Candidates& candidates : untuned) {
    std::string report;
    const Launch* best = timer.choose(candidates, report);
    fmt::print(stderr, "sluice: tuned {}:{}\n", candidates.title, report);
    for (size_t i = 0; best != nullptr && i < candidates.steps.size(); ++i)
      plan.steps[candidates.steps[i]].launch = *best;
  }
  return {};
}

IdleTuner::IdleTuner(std::shared_ptr<SharedPlan> shared, std::vector<Candidates> untuned) {
  worker_.start([shared = std::move(shared), untuned = std::move(untuned), stop = stop_.get_token()] {
    try {
      const Cancellable until_stopped([&] { return !stop.stop_requested(); });
      tune_when_idle(*shared, untuned);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a later start goes on from the cache
    }
  });
}

IdleTuner::~IdleTuner() {
  stop_.request_stop();
  worker_.wait(5s);
}

}  // namespace sluice::opencl
