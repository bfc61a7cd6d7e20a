#include "devices/lowpower/passes/trials.hpp"

#include <algorithm>
#include <chrono>

#include "core/base/cancel.hpp"
#include "core/base/error.hpp"
#include "core/compiler/compile.hpp"
#include "core/compiler/quantise/signals.hpp"
#include "core/graph/ops/linear.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/executable.hpp"
#include "core/runtime/stream_state.hpp"
#include "devices/lowpower/passes/plan.hpp"
#include "devices/lowpower/passes/scales.hpp"

namespace sluice::lowpower {
namespace {

constexpr int64_t kGroupRuns = 12;  // consecutive runs of a stream in one group
constexpr int64_t kSignals = 96;
constexpr int64_t kMinSignals = 16;
constexpr double kMaxWork = 2e9;  // multiplies, over all generated signals
constexpr float kHeadroom = 2;
// Some generated signal drives a trained layer a hundred times further than real data does. A range goes at
// most this many times past the 90th percentile of their peaks.
constexpr float kOutlier = 8;

bool is_float_tensor(const Type& type) { return type.element == Element::f32 && type.is_static(); }

template <class T>
T percentile_90(std::vector<T> values) {
  const auto at = values.begin() + static_cast<ptrdiff_t>(values.size() * 9 / 10);
  std::ranges::nth_element(values, at);
  return *at;
}

/// Generated signals hardly raise a detector's score, so a probability's error is measured against a fixed
/// level, not against its own.
bool is_probability(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  while (node != nullptr && (only_moves(node->op) || node->op.as<ops::Reduce>() != nullptr))
    node = graph.producer(node->inputs[0]);
  if (node == nullptr) return false;
  const auto* unary = node->op.as<ops::Unary>();
  const auto* softmax = node->op.as<ops::Softmax>();
  return (unary != nullptr && unary->kind == ops::UnaryKind::sigmoid) ||
         (softmax != nullptr && !softmax->logarithm);
}

/// One output over one group.
struct SquareSums {
  double error = 0;
  double signal = 0;
  double count = 0;

  void add(const Tensor& actual, const Tensor& expected) {
    if (actual.type() != expected.type()) error = INFINITY;
    if (std::isinf(error)) return;
    const std::vector<float> got = actual.to_floats();
    for (size_t i = 0; const double wanted : expected.to_floats()) {
      const double difference = got[i++] - wanted;
      if (!std::isfinite(wanted)) continue;
      error += std::isfinite(difference) ? difference * difference : INFINITY;
      signal += wanted * wanted;
      ++count;
    }
  }
  [[nodiscard]] double level() const { return std::sqrt(signal / std::max(count, 1.0)); }
  [[nodiscard]] double relative_error(double least_level) const {
    return std::sqrt(error / std::max(count, 1.0)) / std::max({level(), least_level, 1e-30});
  }
};

}  // namespace

Trials::Trials(const Graph& graph, std::span<const StatePorts> state, const std::vector<Example>& examples,
               const ValueMap<float>& peaks)
    : graph_(graph), state_(state.begin(), state.end()) {
  if (examples.empty()) generate(peaks);
  for (const Example& example : examples.empty() ? generated_ : examples) add(example);
}

void Trials::generate(const ValueMap<float>& peaks) {
  constexpr double kWorkOfAValue = 30;
  double work = 1;
  for (const Node& node : graph_.nodes()) {
    const Type& type = graph_.type(node.outputs[0]);
    work += multiplies_of(graph_, node) +
            kWorkOfAValue * static_cast<double>(type.is_static() ? type.count() : 0);
  }
  const int64_t runs = state_.empty() ? 1 : kGroupRuns;
  const auto count = std::clamp(static_cast<int64_t>(kMaxWork / work) / runs, kMinSignals, kSignals);
  for (int64_t signal = 0; signal < count; ++signal) {
    Example& example = generated_.emplace_back(graph_.inputs().size());
    for (size_t i = 0; i < example.size(); ++i) {
      const ValueId input = graph_.inputs()[i].value;
      if (!is_float(graph_.type(input).element) || std::ranges::count(state_, i, &StatePorts::input) != 0)
        continue;
      example[i] =
          generated_signal(static_cast<uint32_t>(signal + i * kSignals), runs * graph_.type(input).count());
      for (float& value : example[i]) value *= peaks[input];
    }
  }
}

void Trials::add(const Example& example) {
  int64_t count = 1;
  Inputs zeros;
  for (size_t i = 0; i < graph_.inputs().size(); ++i) {
    const int64_t size = zeros.emplace_back(graph_.type(graph_.inputs()[i].value)).count();
    if (i >= example.size() || example[i].empty()) continue;
    require(size > 0 && example[i].size() % size == 0, "an example does not fit input '{}'",
            graph_.inputs()[i].name);
    count = std::max(count, std::ssize(example[i]) / size);
  }
  for (int64_t step = 0; step < count; ++step) {
    const size_t group =
        runs_.empty() ? 0 : runs_.back().group + (state_.empty() || step % kGroupRuns == 0 ? 1 : 0);
    Run& run = runs_.emplace_back(Run{zeros, step == 0, group});
    for (size_t i = 0; i < std::min(example.size(), zeros.size()); ++i) {
      if (example[i].empty()) continue;
      // A short input, such as a setting, repeats.
      const float* values = &example[i][step * zeros[i].count() % example[i].size()];
      run.inputs[i] = Tensor::borrow({Element::f32, zeros[i].shape()}, const_cast<float*>(values))
                          .cast(zeros[i].element());
    }
  }
}

std::string Trials::describe() const {
  return generated_.empty() ? fmt::format("{} example run{}", runs_.size(), runs_.size() == 1 ? "" : "s")
                            : fmt::format("{} generated signals", generated_.size());
}

void Trials::replay(const Graph& graph, const std::shared_ptr<Device>& device,
                    const std::function<void(size_t, Tensors)>& visit) const {
  const CompileOptions options{.disabled_passes = {std::string(kFixedPointPass)}};
  const std::string blob = write_blob(compile(graph, device->target(), options, {.state = state_}));
  const auto request = std::make_shared<const Executable>(blob, device)->create_request();
  StreamState state;
  for (size_t index = 0; index < runs_.size(); ++index) {
    // A loop may never end on data that it was not made for.
    using Clock = std::chrono::steady_clock;
    const Cancellable in_time([end = Clock::now() + std::chrono::seconds(20)] { return Clock::now() < end; });
    if (runs_[index].afresh) state.reset();
    visit(index, request->run(runs_[index].inputs, {}, {.threads = 1, .state = &state}));
  }
}

void Trials::observe(const std::shared_ptr<Device>& cpu, ValueMap<float>& peaks) {
  Graph probe = graph_;
  Values watched;
  for (const ValueId value : values_of(graph_)) {
    if (peaks[value] != 0 || graph_.constant(value) || !is_float_tensor(graph_.type(value))) continue;
    probe.add_output({}, watched.emplace_back(value));
  }
  const size_t outputs = graph_.outputs().size();
  std::vector seen(watched.size(), std::vector<float>(runs_.back().group + 1));
  replay(probe, cpu, [&](size_t index, Tensors results) {
    Run& run = runs_[index];
    for (size_t i = 0; i < outputs; ++i) {
      const bool is_state = std::ranges::count(state_, i, &StatePorts::output) != 0;
      run.expected.push_back(is_state ? Tensor() : Tensor::copy_of(results[i].type(), results[i].data()));
    }
    for (size_t i = 0; i < watched.size(); ++i)
      seen[i][run.group] = std::max(seen[i][run.group], finite_peak(results[outputs + i]));
  });
  for (size_t i = 0; i < watched.size(); ++i) {
    const float most = std::min(std::ranges::max(seen[i]), 1e30F);
    const float usual = percentile_90(seen[i]);
    peaks[watched[i]] =
        std::min(most * kHeadroom, !generated_.empty() && usual > 0 ? usual * kOutlier : INFINITY);
  }
}

double Trials::error_of(const Graph& converted, const std::shared_ptr<Device>& device) const {
  // Errors in what is 34 dB below an output's loudest group count as if it were that loud.
  constexpr double kQuietest = 0.02;
  constexpr double kLevelOfAProbability = 0.25;
  std::vector squares(graph_.outputs().size(), std::vector<SquareSums>(runs_.back().group + 1));
  replay(converted, device, [&](size_t index, Tensors results) {
    const Run& run = runs_[index];
    for (size_t i = 0; i < squares.size(); ++i) {
      if (run.expected[i]) squares[i][run.group].add(results[i], run.expected[i]);
    }
  });
  double worst = 0;
  for (size_t i = 0; i < squares.size(); ++i) {
    const double least = is_probability(graph_, graph_.outputs()[i].value)
                             ? kLevelOfAProbability
                             : kQuietest * std::ranges::max(squares[i], {}, &SquareSums::level).level();
    std::vector<double> errors;
    for (const SquareSums& group : squares[i]) errors.push_back(group.relative_error(least));
    worst = std::max(worst, percentile_90(errors));
  }
  return worst;
}

}  // namespace sluice::lowpower
