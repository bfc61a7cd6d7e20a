#include <algorithm>
#include <chrono>
#include <map>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/program/band.hpp"
#include "core/runtime/counters.hpp"
#include "pipelines/cli/model_setup.hpp"
#include "pipelines/cli/progress.hpp"

namespace sluice::cli {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

double percentile(std::vector<double> values, double share) {
  const auto at = values.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

/// Calls `run` for about `seconds`, and at least three times; gives each call's milliseconds.
std::vector<double> repeat(double seconds, size_t most, const std::function<void()>& run) {
  std::vector<double> times;
  for (const auto start = Clock::now();
       times.size() < 3 || (milliseconds_since(start) < seconds * 1000 && times.size() < most);) {
    const auto begun = Clock::now();
    run();
    times.push_back(milliseconds_since(begun));
  }
  return times;
}

struct Timed {
  const Command* command;
  double milliseconds;
  double least;
  bool joins;  // it runs in one band with the command before
};

std::vector<Timed> profile(const Executable& executable, Request& request, Tensors inputs,
                           const BenchArguments& bench) {
  constexpr size_t kMaxRuns = 200;
  std::vector<std::vector<double>> runs;
  repeat(bench.seconds, kMaxRuns, [&] { request.run(inputs, {}, {bench.threads, &runs.emplace_back()}); });
  std::vector<Timed> timed;
  for (const Partition& partition : executable.model().partitions) {
    if (!partition.program) continue;
    const std::vector<size_t> starts = start_times(*partition.program);
    for (size_t index = 0; index < starts.size(); ++index) {
      std::vector<double> seconds;
      seconds.reserve(runs.size());
      for (const std::vector<double>& run : runs) seconds.push_back(run.at(timed.size()));
      timed.push_back({&partition.program->commands[index], 1000 * percentile(seconds, 0.5),
                       1000 * percentile(seconds, 0), starts[index] != index});
    }
  }
  return timed;
}

void print_profile(const std::vector<Timed>& timed) {
  std::map<std::string, double> totals;
  for (const auto& [command, milliseconds, least, joins] : timed) {
    fmt::print("{:9.4f} ms {:9.4f} least {}{:<12} {:<10} {:<22} {:<22} {}\n", milliseconds, least,
               joins ? '+' : ' ', command->kernel, command->op.name(),
               command->inputs.empty() ? "" : to_string(command->inputs[0].type),
               to_string(command->outputs[0].type), command->label);
    totals[command->kernel] += milliseconds;
  }
  for (const auto& [kernel, milliseconds] : totals)
    fmt::print("{:9.4f} ms  all of {}\n", milliseconds, kernel);
}

}  // namespace

void bench(const ModelArguments& arguments, const BenchArguments& bench, Format format) {
  constexpr size_t kMaxRuns = 1'000'000;
  ModelSetup setup(arguments, ModelSetup::Missing::invent);
  const auto start = Clock::now();
  const std::shared_ptr<const Executable> executable = setup.compile();
  const double compile_ms = milliseconds_since(start);
  const std::unique_ptr<Request> request = executable->create_request();
  const int threads =
      bench.threads > 0 ? std::min(bench.threads, setup.device->concurrency()) : setup.device->concurrency();

  std::vector<double> times;
  std::vector<double> resident;
  std::vector<Timed> timed;
  const bool is_fixed_point = executable->model().fixed_point.has_value();
  Counters counted;
  in_context(setup.model.path(), [&] {
    const Progress progress("timing " + setup.model.path());
    const auto run = [&] { request->run(setup.inputs, {}, {threads}); };
    repeat(bench.seconds / 10, kMaxRuns, run);
    times = repeat(bench.seconds, kMaxRuns, run);
    if (is_fixed_point) request->run(setup.inputs, {}, {.counters = &counted});
    std::vector<Tensor> imported;
    for (const Tensor& input : setup.inputs)
      imported.push_back(input ? executable->preferred_device().import(input) : input);
    if (std::ranges::any_of(imported, [](const Tensor& input) { return input.buffer() != nullptr; }))
      resident = repeat(bench.seconds, kMaxRuns, [&] { request->run(imported, {}, {threads}); });
    if (bench.profile) timed = profile(*executable, *request, setup.inputs, bench);
  });

  if (format == Format::text) {
    print_profile(timed);
    fmt::print(
        "{:.3f} ms median ({:.3f} least, {:.3f} at the 90th percentile) over {} runs on {} with {} "
        "thread{}\n",
        percentile(times, 0.5), percentile(times, 0), percentile(times, 0.9), times.size(),
        setup.device->name(), threads, threads == 1 ? "" : "s");
    if (!resident.empty())
      fmt::print("{:.3f} ms median with the inputs already on the device\n", percentile(resident, 0.5));
    if (is_fixed_point) fmt::print("{} values saturate in a run\n", counted[Counters::kSaturations]);
    return;
  }
  nlohmann::ordered_json report{{"model", setup.model.path()},
                                {"device", setup.device->name()},
                                {"threads", threads},
                                {"runs", times.size()},
                                {"median_ms", percentile(times, 0.5)},
                                {"min_ms", percentile(times, 0)},
                                {"p90_ms", percentile(times, 0.9)},
                                {"compile_ms", compile_ms},
                                {"gflop", setup.model.gflop(setup.specialisation)}};
  if (!resident.empty()) report["resident_median_ms"] = percentile(resident, 0.5);
  if (is_fixed_point) {
    report["saturations"] = counted[Counters::kSaturations];
    report["cell_saturations"] = counted[Counters::kCellSaturations];
  }
  for (const auto& [command, milliseconds, least, joins] : timed) {
    report["profile"].push_back({{"kernel", command->kernel},
                                 {"op", command->op.name()},
                                 {"label", command->label},
                                 {"median_ms", milliseconds},
                                 {"min_ms", least},
                                 {"joins_band", joins}});
  }
  fmt::print("{}\n", report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace sluice::cli
