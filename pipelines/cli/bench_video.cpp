#include <chrono>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/media/changes/change_job.hpp"
#include "core/media/video/analyser.hpp"
#include "devices/registry.hpp"
#include "pipelines/cli/commands.hpp"
#include "pipelines/cli/footage.hpp"
#include "pipelines/cli/model_setup.hpp"
#include "pipelines/cli/progress.hpp"

namespace sluice::cli {
namespace {

/// Adds the time that `action` takes.
template <class Action>
Tensors timed(double& milliseconds, const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  const Tensors outputs = action();
  milliseconds += std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  return outputs;
}

}  // namespace

void bench_video(const ModelArguments& arguments, const BenchArguments& bench, Format format) {
  const std::optional<ChangeTolerance> tolerance = ChangeTolerance::parse(bench.change_tolerance);
  require(tolerance.has_value(), "--change-tolerance must be auto or a number");
  const std::shared_ptr<Device> device = open_device(arguments.device);
  AnalyserOptions options{
      .model = arguments.model,
      .reading = {.description = arguments.description, .input_size = arguments.input_size},
      .compile = arguments.options,
      .change_aware = device->traits().change_aware};
  options.compile.precision = parse_precision(arguments.precision);
  require(options.change_aware != nullptr, "change-aware inference needs device cpu, not {}", device->name());
  options.keeps_size = true;
  const auto analyser = std::make_shared<const Analyser>(options, device);
  print_warnings(analyser->warnings());
  require(analyser->change_aware() != nullptr,
          "{} takes several pictures a run, or lines of any width, so it cannot be change-aware",
          arguments.model);

  const auto watch = std::make_shared<ChangeWatch>(analyser, *tolerance);
  const Engine engine = Engine::of(analyser->executable());
  const std::unique_ptr<Request> dense = analyser->executable()->create_request();
  const std::unique_ptr<Request> paused = analyser->executable()->create_request();
  const std::unique_ptr<Request> sparing = analyser->change_aware()->create_request();
  StreamState state;
  Agreement agreement;
  double dense_ms = 0;
  double sparing_ms = 0;
  int frames = 0;
  {
    const Progress progress("running " + arguments.model + " on " + bench.video);
    visit_frames(bench.video, bench.frames, std::nullopt, [&](const Frame& frame) {
      const Sampling picture = analyser->plan(frame, {0, 0, frame.width, frame.height});
      const Tensors expected = timed(dense_ms, [&] {
        return dense->run({}, {&picture, 1}, {bench.threads});
      });
      const Tensors outputs = timed(sparing_ms, [&] {
        ChangeJob job(watch, {&picture, 1});
        Tensors last;
        for (std::vector<ModelRun> runs; !(runs = job.next_runs(engine, state)).empty();) {
          const ModelRun& run = runs.front();
          last = (run.state != nullptr ? sparing : paused)
                     ->run({}, {&picture, 1}, {.threads = bench.threads, .state = run.state});
          job.decode(run, last, 0);
        }
        return last;
      });
      agreement.add(analyser->survey(expected, picture), analyser->survey(outputs, picture));
      ++frames;
    });
  }

  const ChangeStatistics statistics = watch->statistics();
  if (format == Format::json) {
    const nlohmann::ordered_json report{{"model", arguments.model},
                                        {"video", bench.video},
                                        {"frames", frames},
                                        {"dense_ms", dense_ms / frames},
                                        {"change_aware_ms", sparing_ms / frames},
                                        {"speedup", dense_ms / sparing_ms},
                                        {"agreement", agreement.share()},
                                        {"compared", agreement.total},
                                        {"work", statistics.work},
                                        {"tolerance", statistics.tolerance},
                                        {"checks", statistics.checks}};
    return fmt::print("{}\n", report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  fmt::print("{} frame{}, without decoding:\n", frames, frames == 1 ? "" : "s");
  fmt::print("  dense         {:.2f} ms a frame\n", dense_ms / frames);
  fmt::print("  change-aware  {:.2f} ms a frame: {:.2f} times as fast, with {:.0f}% of the arithmetic\n",
             sparing_ms / frames, dense_ms / sparing_ms, 100 * statistics.work);
  fmt::print("  tolerance     {:.3g} at the end, after {} checks\n", statistics.tolerance, statistics.checks);
  if (agreement.total > 0) {
    fmt::print("  agreement     {:.3f} over {:.0f} results\n", agreement.share(), agreement.total);
  } else {
    fmt::print("  agreement     unknown: neither found anything that scores 0.5\n");
  }
}

}  // namespace sluice::cli
