#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "core/media/audio/examples.hpp"
#include "core/runtime/counters.hpp"
#include "core/runtime/stream_state.hpp"
#include "devices/lowpower/lowpower_device.hpp"
#include "pipelines/cli/footage.hpp"
#include "pipelines/cli/model_setup.hpp"
#include "pipelines/cli/npy.hpp"
#include "pipelines/cli/progress.hpp"

namespace sluice::cli {
namespace {

constexpr size_t kMaxSeconds = 600;  // of audio, over all files

bool is_carried(const Specialisation& inputs, size_t input) {
  return std::ranges::count(inputs.state, input, &StatePorts::input) != 0;
}

/// A file holds an input's runs along its first axis, which is an extra one or the input's own.
std::vector<float> read_runs(const std::string& path, const std::string& name, const Shape& shape) {
  const Tensor stack = read_npy(path);
  const Shape& has = stack.shape();
  const bool fits = stack.count() > 0 && stack.count() % std::max<int64_t>(element_count(shape), 1) == 0 &&
                    (has.size() == shape.size() || has.size() == shape.size() + 1) &&
                    (has.empty() || std::equal(has.rbegin(), has.rend() - 1, shape.rbegin()));
  require(fits, "{} holds {}, which is not a stack of input '{}', {}", path, to_string(has), name,
          to_string(shape));
  std::vector<float> values = stack.to_floats();
  require(std::ranges::all_of(values, [](float x) { return std::isfinite(x); }),
          "{} holds a value that is not finite", path);
  return values;
}

/// The files together are one stream. An input that `--input` gave is the same in every run.
Example read_tensors(const ModelSetup& setup, const ModelArguments& arguments,
                     const std::vector<std::string>& files) {
  const Signature& signature = setup.model.signature();
  const auto stacks = by_input(signature, files);
  const auto settings = by_input(signature, arguments.inputs);
  Example example(stacks.size());
  size_t runs = 0;
  for (size_t i = 0; i < stacks.size(); ++i) {
    const std::string& name = signature.inputs[i].name;
    if (is_carried(setup.specialisation, i) || setup.specialisation.inputs[i].value) continue;
    require(stacks[i] || settings[i], "input '{0}' has no data: add --calibrate {0}=FILE.npy", name);
    example[i] =
        stacks[i] ? read_runs(*stacks[i], name, setup.inputs[i].shape()) : setup.inputs[i].to_floats();
    if (!stacks[i]) continue;
    const size_t count = example[i].size() / std::max<int64_t>(setup.inputs[i].count(), 1);
    require(runs == 0 || runs == count, "{} holds {} runs, but another file holds {}", *stacks[i], count,
            runs);
    runs = count;
  }
  return example;
}

/// How far the results in integers are from those in f32.
class Cost {
 public:
  Cost(const ModelSetup& setup, const CompileOptions& calibrated, const AudioRecipe* recipe)
      : setup_(setup),
        recipe_(recipe),
        exact_(setup.model.compile(setup.specialisation, setup.device->fallback_device())->create_request()),
        rounded_(setup.model.compile(setup.specialisation, setup.device, calibrated)->create_request()) {}

  void compare(const Example& example) {
    StreamState exact_state;
    StreamState rounded_state;
    std::vector<Tensor> inputs = setup_.inputs;
    for (size_t run = 0, runs = 1; run < runs; ++run, ++runs_) {
      for (size_t i = 0; i < example.size(); ++i) {
        if (example[i].empty()) continue;
        const size_t count = inputs[i].count();
        runs = std::max(runs, example[i].size() / count);
        inputs[i] = Tensor::floats(inputs[i].shape(),
                                   std::span(example[i]).subspan(run * count % example[i].size(), count))
                        .cast(inputs[i].element());
      }
      add(rounded_->run(inputs, {}, {.state = &rounded_state, .counters = &counters_}),
          exact_->run(inputs, {}, {.state = &exact_state}));
    }
  }

  void print() const {
    fmt::print("Compared on the same {} run{}.\n", runs_, runs_ == 1 ? "" : "s");
    if (decisions_ > 0) {
      fmt::print("Agreement with f32: {:.3f} of {} decisions.\n",
                 static_cast<double>(agreed_) / static_cast<double>(decisions_), decisions_);
    }
    fmt::print("Relative L2 error of the outputs: {:.2g}. Saturations: {}.\n",
               std::sqrt(signal_ > 0 ? error_ / signal_ : error_), counters_[Counters::kSaturations]);
  }

 private:
  void add(Tensors actual, Tensors expected) {
    for (size_t i = 0; i < setup_.model.signature().outputs.size(); ++i) {
      if (std::ranges::count(setup_.specialisation.state, i, &StatePorts::output) != 0 ||
          actual[i].type() != expected[i].type())
        continue;
      const std::vector<float> got = actual[i].to_floats();
      const std::vector<float> wanted = expected[i].to_floats();
      for (size_t k = 0; k < got.size(); ++k) {
        error_ += std::pow(got[k] - wanted[k], 2);
        signal_ += std::pow(wanted[k], 2);
      }
      if (recipe_ != nullptr && recipe_->task == AudioTask::detect && i == recipe_->output)
        judge(got, wanted);
    }
  }

  /// A decision is the best class, or for a lone class whether it is likelier than not.
  void judge(std::span<const float> got, std::span<const float> wanted) {
    const size_t classes = got.size() / recipe_->scoring.rows;
    const float even = recipe_->scoring.activation == Scoring::Activation::none ? 0.5F : 0;
    const auto decide = [&](std::span<const float> row) {
      return classes > 1 ? std::ranges::max_element(row) - row.begin() : row[0] >= even ? 1 : 0;
    };
    for (size_t first = 0; first < got.size(); first += classes, ++decisions_)
      agreed_ += decide(got.subspan(first, classes)) == decide(wanted.subspan(first, classes)) ? 1 : 0;
  }

  const ModelSetup& setup_;
  const AudioRecipe* recipe_;
  std::unique_ptr<Request> exact_;
  std::unique_ptr<Request> rounded_;
  size_t runs_ = 0;
  size_t decisions_ = 0;
  size_t agreed_ = 0;
  Counters counters_;
  double error_ = 0;
  double signal_ = 0;
};

}  // namespace

void quantize_fixed_point(ModelArguments arguments, const std::vector<std::string>& files,
                          const std::string& output) {
  arguments.device = "lowpower";
  ModelSetup setup(arguments, ModelSetup::Missing::invent);
  CompileOptions options = setup.options;
  options.scaling = {setup.options.scaling.factors};
  std::vector<Example>& examples = options.scaling.examples;
  std::optional<AudioRecipe> recipe;
  if (std::ranges::all_of(files, is_npy)) {
    if (setup.specialisation.state.empty()) setup.specialisation.state = setup.model.signature().state;
    setup.with_needed_values([&] { static_cast<void>(setup.model.import(setup.specialisation)); });
    examples.push_back(read_tensors(setup, arguments, files));
  } else {
    require(std::ranges::none_of(files, is_npy), "calibrate on recordings or on .npy files, but not on both");
    require(!setup.described || setup.described->audio, "device lowpower does not take pictures");
    recipe = find_audio_recipe(setup.model, {.description = arguments.description});
    setup.specialisation = recipe->inputs;
    setup.inputs[recipe->input] = Tensor(recipe->input_type);
    // However quiet the recordings are, samples may reach full scale.
    float& factor = options.scaling.factors[recipe->input];
    if (factor == 0 && !recipe->features.is_framed()) factor = 32768;
    const int rate = recipe->framing.rate;
    for (const std::string& file : files)
      examples.push_back(example_of(*recipe, read_sound(file, rate, kMaxSeconds * rate / files.size())));
  }

  const lowpower::Calibrated calibrated = [&] {
    const Progress progress("calibrating " + setup.model.path());
    const Graph graph = setup.model.import(setup.specialisation);
    return in_context(setup.model.path(), [&] {
      return lowpower::calibrate(graph, setup.specialisation, options, setup.device->fallback_device());
    });
  }();
  const FixedPointReport& report = calibrated.report;
  require(report.integer_share > 0, "{}: none of its multiplies can run in integers. {}", setup.model.path(),
          report.notes.empty() ? "`sluice inspect --device lowpower` says why." : report.notes.back());
  setup.options.scaling = {options.scaling.factors, calibrated.ranges};
  setup.model.save(output, setup.specialisation, *setup.device, setup.options);
  fmt::print("{}: for device lowpower, with {:.1f}% of its multiplies in integers.\n", output,
             100 * report.integer_share);
  for (const std::string& note : report.notes) fmt::print("{}\n", note);

  Cost cost(setup, setup.options, recipe ? &*recipe : nullptr);
  for (const Example& example : examples) cost.compare(example);
  cost.print();
}

}  // namespace sluice::cli
