#include "pipelines/cli/commands.hpp"

#include <algorithm>
#include <filesystem>

#include "core/base/error.hpp"
#include "core/program/program.hpp"
#include "core/runtime/counters.hpp"
#include "core/runtime/verify.hpp"
#include "pipelines/cli/model_setup.hpp"
#include "pipelines/cli/npy.hpp"
#include "pipelines/cli/progress.hpp"

namespace sluice::cli {
namespace {

/// Prints the worst of some comparisons, and fails at the first that is over the tolerance.
void judge(std::string_view what, const std::vector<Comparison>& comparisons, double tolerance) {
  for (const Comparison& one : comparisons) {
    require(one.error <= tolerance,
            "{} '{}' ({}) is the first to depart from the reference: relative error {:.2g}, over {:g}", what,
            one.name, one.detail, one.error, tolerance);
  }
  if (comparisons.empty()) return;
  const auto worst = std::ranges::max_element(comparisons, {}, &Comparison::error);
  fmt::print(
      "Every {} agrees with the reference ({} checked). The worst is '{}' ({}), with relative error "
      "{:.2g}.\n",
      what, comparisons.size(), worst->name, worst->detail, worst->error);
}

}  // namespace

void infer(const ModelArguments& arguments, const std::string& output_directory) {
  ModelSetup setup(arguments, ModelSetup::Missing::refuse);
  setup.fit_scales();
  const std::shared_ptr<const Executable> executable = setup.compile();
  const std::unique_ptr<Request> request = executable->create_request();
  Counters counters;
  const Tensors outputs = in_context(setup.model.path(), [&] {
    const Progress progress("running " + setup.model.path());
    return request->run(setup.inputs, {}, {.counters = &counters});
  });
  if (const CompiledModel& model = executable->model(); model.fixed_point && !model.refusals.empty()) {
    const Refusal& first = model.refusals.front();
    fmt::print(stderr,
               "sluice: {:.1f}% of the multiplies ran in integers. The CPU's first node was {} '{}': {}\n",
               100 * model.fixed_point->integer_share, first.op, first.label, first.reason);
  }
  if (counters[Counters::kSaturations] > 0) {
    fmt::print(stderr,
               "sluice: {} values did not fit 16 bits, so the outputs may be wrong: give a smaller --scale, "
               "or calibrate with `sluice quantize`\n",
               counters[Counters::kSaturations]);
  }

  std::error_code error;
  std::filesystem::create_directories(output_directory, error);
  require(!error, "cannot create {}: {}", output_directory, error.message());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string path = fmt::format("{}/{}.npy", output_directory, i);
    write_npy(path, outputs[i]);
    fmt::print("{}: {} {}\n", path, setup.model.signature().outputs[i].name, to_string(outputs[i].type()));
  }
}

void compile(const ModelArguments& arguments, const std::string& output) {
  ModelSetup setup(arguments, ModelSetup::Missing::invent);
  const bool as_described = setup.described && arguments.shapes.empty() && arguments.inputs.empty();
  if (as_described) {
    setup.specialisation = setup.described->inputs;
    print_warnings(setup.described->warnings);
  }
  {
    const Progress progress("compiling " + setup.model.path());
    setup.with_needed_values(
        [&] { setup.model.save(output, setup.specialisation, *setup.device, setup.options); });
  }
  const char* food = !as_described ? "tensors" : setup.described->audio ? "audio" : "video frames";
  fmt::print("{}: compiled for {} on device {}\n", output, food, setup.device->name());
}

void verify(const ModelArguments& arguments, double tolerance) {
  ModelSetup setup(arguments, ModelSetup::Missing::invent);
  setup.fit_scales();
  Graph graph;
  setup.with_needed_values([&] { graph = setup.model.import(setup.specialisation); });
  in_context(setup.model.path(), [&] {
    const Verification result = [&] {
      const Progress progress("verifying " + setup.model.path());
      return sluice::verify(graph, setup.inputs, setup.device, setup.options);
    }();
    judge("layer", result.layers, tolerance);
    judge("output", result.outputs, tolerance);
  });
}

}  // namespace sluice::cli
