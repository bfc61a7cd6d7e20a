#include <algorithm>
#include <cmath>

#include "core/base/hash.hpp"
#include "core/runtime/compile_cache.hpp"
#include "devices/opencl/events.hpp"
#include "devices/opencl/kernels/kernels.hpp"
#include "devices/opencl/plan.hpp"

namespace sluice::opencl {
namespace {

/// Times variants on scratch buffers of the plan's sizes.
class KernelTimer {
 public:
  KernelTimer(const Plan& plan, Context& context)
      : context_(context),
        queue_(context.handle, context.adapter.device, CL_QUEUE_PROFILING_ENABLE),
        buffers_{context.allocate(plan.arena_bytes, "a request"),
                 context.allocate(plan.constant_bytes, "its weights")} {
    // An ordinary number as f16 and as f32: leftovers could be NaN or subnormal, which some devices take
    // slowly.
    constexpr cl_uchar kFiller = 0x2D;
    queue_.enqueueFillBuffer(buffers_[0], kFiller, 0, plan.arena_bytes);
    if (plan.constant_bytes != 0) queue_.enqueueFillBuffer(buffers_[1], kFiller, 0, plan.constant_bytes);
  }

  /// Infinity for a variant that the device refuses, or that fails on it.
  double seconds(const Step& step, const Launch& launch, const cl::Program& program) {
    try {
      if (launch.threads > max_group_size(context_, program)) return INFINITY;
      BoundKernel bound(context_, program, launch);
      bound.bind(step.arguments, buffers_);
      std::array<double, 7> times{};
      Events events;
      while (events.size() < times.size()) bound.enqueue(queue_, events.add("a kernel"));
      events.finish(queue_);
      for (size_t i = 0; i < times.size(); ++i) times[i] = events.seconds(i);
      std::ranges::sort(times);
      return times[times.size() / 2];
    } catch (const cl::Error&) {
      return INFINITY;
    }
  }

 private:
  const Context& context_;
  cl::CommandQueue queue_;
  std::array<cl::Buffer, 3> buffers_;
};

/// The variants of one step, and of all that are like it.
struct Candidates {
  size_t step = 0;
  std::vector<Launch> launches;
};

void time_candidates(const std::map<std::string, Candidates>& untuned, const Plan& plan,
                     const Program& program, Context& context, std::map<std::string, std::string>& winners) {
  std::vector<const Launch*> all;
  for (const auto& [key, candidates] : untuned) {
    for (const Launch& launch : candidates.launches) all.push_back(&launch);
  }
  const std::vector<cl::Program> programs = context.build(all, true);
  auto built = programs.begin();
  KernelTimer timer(plan, context);
  for (const auto& [key, candidates] : untuned) {
    const Command& command = program.commands[candidates.step];
    std::string report = fmt::format("{} {} {} to {}:", command.kernel, to_string(command.inputs[0].type),
                                     command.inputs.size() > 1 ? to_string(command.inputs[1].shape()) : "",
                                     to_string(command.outputs[0].shape()));
    double least = INFINITY;
    for (const Launch& launch : candidates.launches) {
      const double seconds = timer.seconds(plan.steps[candidates.step], launch, *built++);
      report += fmt::format(" {} {:.1f} us,", launch.variant, 1e6 * seconds);
      if (seconds >= least) continue;
      least = seconds;
      winners[key] = launch.variant;
    }
    report.pop_back();
    fmt::print(stderr, "sluice: tuned {}\n", report);
    if (winners.contains(key)) write_cache_entry(kCacheFolder, key, winners[key]);
  }
}

}  // namespace

void apply_tuning(Plan& plan, const Program& program, ContextProvider& provider) {
  const Hardware& hardware = provider.adapter.hardware;
  if (const std::optional<size_t> forced = number_from("SLUICE_OPENCL_VARIANT")) {
    for (size_t step = 0; step < plan.steps.size(); ++step) {
      Launch& launch = plan.steps[step].launch;
      launch = generate(program.commands[step], program, hardware, *forced % launch.variants);
    }
    return;
  }
  const size_t tries = number_from("SLUICE_OPENCL_TUNE").value_or(0);
  std::vector<std::string> keys(plan.steps.size());
  std::map<std::string, std::string> winners;
  std::map<std::string, Candidates> untuned;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    const Launch& first = plan.steps[step].launch;
    if (first.variants == 1) continue;
    const std::string& key = keys[step] = "tuned-" + digest(provider.adapter.identity + first.source);
    if (winners.contains(key) || untuned.contains(key)) continue;
    if (std::optional<std::string> winner = read_cache_entry(kCacheFolder, key)) {
      winners[key] = std::move(*winner);
    } else if (tries > 1) {
      Candidates& candidates = untuned[key] = {step};
      for (size_t variant = 0; variant < std::min(tries, first.variants); ++variant)
        candidates.launches.push_back(generate(program.commands[step], program, hardware, variant));
    }
  }
  if (!untuned.empty()) time_candidates(untuned, plan, program, *provider.context(), winners);

  for (size_t step = 0; step < plan.steps.size(); ++step) {
    const auto winner = winners.find(keys[step]);
    Launch& launch = plan.steps[step].launch;
    for (size_t variant = 1;
         winner != winners.end() && launch.variant != winner->second && variant < launch.variants;
         ++variant) {
      Launch other = generate(program.commands[step], program, hardware, variant);
      if (other.variant == winner->second) launch = std::move(other);
    }
  }
}

}  // namespace sluice::opencl
