#include "core/runtime/model.hpp"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <list>
#include <mutex>
#include <sstream>

#include "core/graph/interpret.hpp"
#include "core/media/descriptions/catalogue.hpp"
#include "core/media/video/analyser.hpp"
#include "core/media/video/frame_job.hpp"
#include "core/media/video/object_filter.hpp"
#include "devices/registry.hpp"
#include "pipelines/library/bridge.hpp"
#include "pipelines/library/callback_queue.hpp"
#include "sluice/model.hpp"

namespace sluice::library {
namespace {

class Settings {
 public:
  Settings(const v1::Options& given, const std::vector<std::string>& known) : given_(given) {
    for (const auto& [name, value] : given) {
      require(std::ranges::count(known, name) != 0, "there is no option \"{}\": there are {}", name,
              joined(known));
    }
  }

  [[nodiscard]] std::string text(const std::string& name, const std::string& fallback = {}) const {
    return given_.contains(name) ? given_.at(name) : fallback;
  }

  template <class Number>
  [[nodiscard]] std::optional<Number> number(const std::string& name, Number least, Number most) const {
    if (!given_.contains(name)) return std::nullopt;
    const std::string_view digits = trimmed(given_.at(name));
    Number value{};
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    require(error == std::errc() && end == digits.end() && value >= least && value <= most,
            "{} must be a {}number from {} to {}, not \"{}\"", name,
            std::is_integral_v<Number> ? "whole " : "", least, most, digits);
    return value;
  }

  [[nodiscard]] std::vector<std::string> list(const std::string& name) const {
    std::vector<std::string> items;
    std::istringstream all(text(name));
    for (std::string item; std::getline(all, item, ',');) {
      if (!trimmed(item).empty()) items.emplace_back(trimmed(item));
    }
    return items;
  }

  [[nodiscard]] std::shared_ptr<Device> device() const { return open_device(text("device", "cpu")); }
  [[nodiscard]] CompileOptions compile() const { return {.precision = parse_precision(text("precision"))}; }

 private:
  const v1::Options& given_;
};

/// A job that knows what the app gets from it.
template <class Value>
struct Call {
  std::shared_ptr<ModelRunner> runner;
  std::unique_ptr<Job> job;
  Value (*collect)(Job& done);

  Value run() { return collect(*runner->run(std::move(job))); }

  void send(CallbackQueue& callbacks, v1::Callback<Value> done) {
    require(done != nullptr, "the callback is empty");
    callbacks.send(runner, std::move(job), [take = collect, done = std::move(done)](JobResult result) {
      v1::Outcome<Value> outcome{std::nullopt, result.error.value_or("")};
      if (!result.error) outcome.value = take(*result.job);
      result.job.reset();  // so the callback finds its inputs let go
      call_app("a callback", [&] { done(outcome); });
    });
  }
};

struct TensorJob final : Job {
  std::vector<ModelRun> next_runs(const Engine& engine, StreamState& /*state*/) override {
    if (std::exchange(started, true)) return {};
    return {{.engine = engine, .inputs = inputs}};
  }

  void decode(const ModelRun& /*run*/, Tensors results, int /*row*/) override {
    for (size_t i = 0; i < results.size(); ++i) {
      outputs.push_back(to_public(Tensor::copy_of(results[i].type(), results[i].data()), names[i]));
    }
  }

  std::vector<Tensor> inputs;
  std::vector<std::string> names;  ///< of the outputs
  std::vector<v1::Tensor> outputs;
  bool started = false;
};

/// A model, with its programs for the inputs that it last ran on.
class TensorModel {
 public:
  TensorModel(const std::string& path, const Settings& settings)
      : model_(resolve_model(path)), device_(settings.device()), options_(settings.compile()) {
    for (const std::string& warning : signature().warnings)
      fmt::print(stderr, "sluice: {}: {}\n", path, warning);
  }

  [[nodiscard]] const Signature& signature() const { return model_.signature(); }

  Call<std::vector<v1::Tensor>> call(const std::vector<v1::Tensor>& given) {
    auto job = std::make_unique<TensorJob>();
    job->inputs = in_context(model_.path(), [&] { return in_order(given); });
    for (const Declared& output : signature().outputs) job->names.push_back(output.name);
    std::shared_ptr<ModelRunner> runner = runner_for(job->inputs);
    return {std::move(runner), std::move(job),
            [](Job& done) { return std::move(static_cast<TensorJob&>(done).outputs); }};
  }

 private:
  static constexpr size_t kMaxPrograms = 16;

  struct Compiled {
    std::vector<InputBinding> bindings;
    std::shared_ptr<ModelRunner> runner;
  };

  [[nodiscard]] std::vector<Tensor> in_order(const std::vector<v1::Tensor>& given) const {
    const std::vector<Declared>& ports = signature().inputs;
    require(given.size() <= ports.size(), "the model has {} input(s), but {} were given", ports.size(),
            given.size());
    std::vector<std::string> names;
    for (const Declared& port : ports) names.push_back(port.name);
    std::vector<Tensor> inputs(ports.size());
    for (size_t place = 0; place < given.size(); ++place) {
      const std::string& name = given[place].name;
      const size_t index = name.empty() ? place : std::ranges::find(names, name) - names.begin();
      require(index < ports.size(), "the model has no input '{}', but {}", name, joined(names));
      require(!inputs[index], "input '{}' is given twice", names[index]);
      const Type& wanted = ports[index].type;
      const Type& type = (inputs[index] = from_public(given[place])).type();
      require(ports[index].has_shape ? conforms(type, wanted) : type.element == wanted.element,
              "input '{}' must be {}, but is {}", names[index], to_string(wanted), to_string(type));
    }
    for (const StatePorts& state : signature().state) {
      const Type& type = ports[state.input].type;
      if (!inputs[state.input] && type.is_static()) inputs[state.input] = Tensor(type);
    }
    for (size_t i = 0; i < ports.size(); ++i) {
      require(bool(inputs[i]), "input '{}' ({}) was not given", names[i], to_string(ports[i].type));
    }
    return inputs;
  }

  std::shared_ptr<ModelRunner> runner_for(const std::vector<Tensor>& inputs) {
    const auto fits = [&](const Compiled& compiled) {
      return std::ranges::equal(
          compiled.bindings, inputs, [](const InputBinding& bound, const Tensor& input) {
            return bound.shape == input.shape() && (!bound.value || bound.value.bytes() == input.bytes());
          });
    };
    std::unique_lock lock(mutex_);
    auto found = std::ranges::find_if(programs_, fits);
    if (found == programs_.end()) {
      lock.unlock();
      Compiled fresh = compile(inputs);
      lock.lock();
      found = std::ranges::find_if(programs_, fits);
      if (found == programs_.end()) found = programs_.insert(programs_.begin(), std::move(fresh));
    }
    programs_.splice(programs_.begin(), programs_, found);
    if (programs_.size() > kMaxPrograms) programs_.pop_back();
    return found->runner;
  }

  [[nodiscard]] Compiled compile(const std::vector<Tensor>& inputs) const {
    Specialisation wanted;
    for (const Tensor& input : inputs) wanted.inputs.push_back({input.shape()});
    while (true) {
      try {
        const auto executable = model_.compile(wanted, device_, options_);
        return {wanted.inputs, std::make_shared<ModelRunner>(*device_, Workload{Engine::of(executable)})};
      } catch (const NeedsValues& needs) {
        require(std::ranges::any_of(needs.inputs, [&](size_t i) { return !wanted.inputs.at(i).value; }),
                "{}: a shape cannot be worked out even from the inputs' values", model_.path());
        for (const size_t i : needs.inputs)
          wanted.inputs[i].value = Tensor::copy_of(inputs[i].type(), inputs[i].data());
      }
    }
  }

  Model model_;
  std::shared_ptr<Device> device_;
  CompileOptions options_;
  std::mutex mutex_;
  std::list<Compiled> programs_;  ///< the last used comes first
};

struct PictureJob final : FrameJob {
  std::shared_ptr<const void> owner;
  Record record;
};

std::optional<Task> parse_task(const std::string& name) {
  if (name.empty()) return std::nullopt;
  const std::vector<std::string> names{"detect", "classify", "segment", "infer"};  // in the order of Task
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), "task must be one of {}, not \"{}\"", joined(names), name);
  return static_cast<Task>(found - names.begin());
}

class FrameModel {
 public:
  FrameModel(const std::string& path, const Settings& settings)
      : subjects_{.tiling =
                      Tiling::parse(settings.text("tiles"),
                                    settings.number("tile-overlap", 0.05, 0.75).value_or(Tiling().overlap))} {
    const AnalyserOptions options{
        .model = path,
        .reading = {.task = parse_task(settings.text("task", tiled() ? "detect" : "")),
                    .description = settings.text("description"),
                    .labels_file = settings.text("labels-file"),
                    .threshold = settings.number("threshold", 0.0F, 1.0F),
                    .iou_threshold = settings.number("iou-threshold", 0.0F, 1.0F),
                    .top = settings.number("top", 1, INT32_MAX),
                    .classes = settings.list("classes")},
        .compile = settings.compile(),
        .batch_size = settings.number("batch-size", 1, 256).value_or(1)};
    require(!tiled() || options.reading.task == Task::detect, "only a detector can run on tiles");
    const std::chrono::milliseconds timeout(settings.number("batch-timeout", 0, 60000).value_or(40));
    const std::shared_ptr<Device> device = settings.device();
    const auto filter = std::make_shared<ObjectFilter>(
        ObjectFilter::Settings{settings.text("class-thresholds"), settings.text("min-size"),
                               settings.text("max-size"), settings.text("ignore")});
    analyser_ = filter->load_model(options, device);
    subjects_.filter = filter;
    runner_ = std::make_shared<ModelRunner>(*device, analyser_->workload(timeout));
    for (const std::string& warning : analyser_->warnings()) fmt::print(stderr, "sluice: {}\n", warning);
  }

  [[nodiscard]] const Analyser& analyser() const { return *analyser_; }

  Call<v1::Results> call(const v1::Frame& frame) {
    const auto& picture = v1::Access::open<Picture>(frame);
    auto job = std::make_unique<PictureJob>();
    job->owner = picture.owner;
    job->record = {.frame = runs_++, .width = picture.frame.width, .height = picture.frame.height};
    FramePlanner(analyser_, subjects_).plan(*job, {}, &picture.frame);
    return {runner_, std::move(job), [](Job& finished) {
              auto& done = static_cast<PictureJob&>(finished);
              FrameJob::Outcome outcome = done.finish([](std::span<const Object>, const Object*) {});
              return to_public(Report{.record = done.record,
                                      .results = std::move(outcome.results),
                                      .non_finite = outcome.non_finite});
            }};
  }

 private:
  [[nodiscard]] bool tiled() const { return subjects_.tiling.columns != 1 || subjects_.tiling.rows != 1; }

  Subjects subjects_;
  std::shared_ptr<const Analyser> analyser_;
  std::shared_ptr<ModelRunner> runner_;
  std::atomic<uint64_t> runs_ = 0;
};

std::vector<v1::Port> public_ports(const std::vector<Declared>& ports) {
  std::vector<v1::Port> converted;
  for (const Declared& port : ports) converted.push_back(to_public(port));
  return converted;
}

}  // namespace
}  // namespace sluice::library

namespace sluice::v1 {

using library::translate_exceptions;

// A callbacks comes last, so that the callbacks it waits for as it goes can still run the model.

struct Model::State {
  library::TensorModel model;
  library::CallbackQueue callbacks;
};

Model::Model(const std::string& path, const Options& options)
    : state_(translate_exceptions([&] {
        return new State{{path, {options, {"device", "precision"}}}, {}};
      })) {}

Model::~Model() = default;

std::vector<Port> Model::inputs() const { return library::public_ports(state_->model.signature().inputs); }

std::vector<Port> Model::outputs() const { return library::public_ports(state_->model.signature().outputs); }

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs) const {
  return translate_exceptions([&] { return state_->model.call(inputs).run(); });
}

void Model::run(const std::vector<Tensor>& inputs, Callback<std::vector<Tensor>> done) const {
  translate_exceptions([&] { state_->model.call(inputs).send(state_->callbacks, std::move(done)); });
}

void Model::wait() const {
  translate_exceptions([&] { state_->callbacks.wait(); });
}

struct Analyser::State {
  library::FrameModel model;
  library::CallbackQueue callbacks;
};

Analyser::Analyser(const std::string& path, const Options& options)
    : state_(translate_exceptions([&] {
        const library::Settings settings(
            options, {"device", "precision", "task", "description", "labels-file", "threshold",
                      "iou-threshold", "classes", "tiles", "tile-overlap", "class-thresholds", "min-size",
                      "max-size", "ignore", "top", "batch-size", "batch-timeout"});
        return new State{{path, settings}, {}};
      })) {}

Analyser::~Analyser() = default;

std::vector<std::string> Analyser::assumptions() const { return state_->model.analyser().assumptions(); }

Results Analyser::run(const Frame& frame) const {
  return translate_exceptions([&] { return state_->model.call(frame).run(); });
}

void Analyser::run(const Frame& frame, Callback<Results> done) const {
  translate_exceptions([&] { state_->model.call(frame).send(state_->callbacks, std::move(done)); });
}

void Analyser::wait() const {
  translate_exceptions([&] { state_->callbacks.wait(); });
}

}  // namespace sluice::v1
