#include "core/runtime/model.hpp"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>

#include "core/graph/interpret.hpp"
#include "core/media/catalogue/resolve.hpp"
#include "devices/registry.hpp"
#include "pipelines/library/bridge.hpp"
#include "pipelines/library/frame_model.hpp"
#include "sluice/model.hpp"

namespace sluice::library {
namespace {

InferenceOptions options_for(const std::string& path, const v1::Options& given, OptionUser user) {
  InferenceOptions options = parse_options(given, user);
  options.model = path;
  return options;
}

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
  explicit TensorModel(const InferenceOptions& options)
      : model_(resolve_model(options.model)),
        device_(open_device(options.device)),
        options_{.precision =
                     with_cause(Cause::bad_setting, [&] { return parse_precision(options.precision); })},
        threads_(static_cast<int>(options.threads)) {
    for (const std::string& warning : signature().warnings)
      fmt::print(stderr, "sluice: {}: {}\n", options.model, warning);
  }

  [[nodiscard]] const Signature& signature() const { return model_.signature(); }

  Call<std::vector<v1::Tensor>> call(const std::vector<v1::Tensor>& given) {
    auto job = std::make_unique<TensorJob>();
    job->inputs = in_context(model_.path(),
                             [&] { return with_cause(Cause::bad_input, [&] { return in_order(given); }); });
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
        return {wanted.inputs,
                std::make_shared<ModelRunner>(
                    *device_, Workload{.single = Engine::of(executable), .threads = threads_})};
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
  int threads_;
  std::mutex mutex_;
  std::list<Compiled> programs_;  ///< the last used comes first
};

/// Its destructor would wait for threads that a forked child lacks.
template <class State>
void abandon_if_forked(std::unique_ptr<State>& state) {
  if (is_forked()) std::ignore = state.release();
}

std::vector<v1::Port> public_ports(const std::vector<Declared>& ports) {
  std::vector<v1::Port> converted;
  for (const Declared& port : ports) converted.push_back(to_public(port));
  return converted;
}

}  // namespace
}  // namespace sluice::library

namespace sluice::v1 {

using library::with_threads;

// The queue comes last, so that the callbacks it waits for as it goes can still run the model.

struct Model::State {
  library::TensorModel model;
  library::CallbackQueue callbacks;
};

Model::Model(const std::string& path, const Options& options)
    : state_(with_threads([&] {
        return new State{library::TensorModel(library::options_for(path, options, kModelApi)), {}};
      })) {}

Model::~Model() { library::abandon_if_forked(state_); }

std::vector<Port> Model::inputs() const { return library::public_ports(state_->model.signature().inputs); }

std::vector<Port> Model::outputs() const { return library::public_ports(state_->model.signature().outputs); }

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs) const {
  return with_threads([&] { return state_->model.call(inputs).run(); });
}

void Model::run(const std::vector<Tensor>& inputs, Callback<std::vector<Tensor>> done) const {
  with_threads([&] { state_->model.call(inputs).send(state_->callbacks, std::move(done)); });
}

void Model::wait() const {
  with_threads([&] { state_->callbacks.wait(); });
}

struct Analyser::State {
  library::FrameModel model;
  library::CallbackQueue callbacks;
};

Analyser::Analyser(const std::string& path, const Options& options)
    : state_(with_threads([&] {
        return new State{library::FrameModel(library::options_for(path, options, kAnalyserApi)), {}};
      })) {}

Analyser::~Analyser() { library::abandon_if_forked(state_); }

std::string Analyser::task() const { return name_of(state_->model.analyser().task()); }

std::vector<std::string> Analyser::assumptions() const { return state_->model.analyser().assumptions(); }

bool Analyser::is_temporal() const { return state_->model.is_temporal(); }

void Analyser::reset() const { state_->model.reset(); }

Results Analyser::run(const Frame& frame) const {
  return with_threads([&] { return state_->model.awaited(frame, nullptr).run(); });
}

Results Analyser::run(const Frame& frame, const Results& earlier) const {
  return with_threads(
      [&] { return state_->model.awaited(frame, &Access::open<library::Report>(earlier)).run(); });
}

void Analyser::run(const Frame& frame, Callback<Results> done) const {
  with_threads([&] { state_->model.queued(frame).send(state_->callbacks, std::move(done)); });
}

void Analyser::wait() const {
  with_threads([&] { state_->callbacks.wait(); });
}

}  // namespace sluice::v1
