#include "devices/lowpower/passes/plan.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/fixed.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/sample.hpp"
#include "devices/lowpower/lowpower_device.hpp"
#include "devices/lowpower/passes/convert.hpp"
#include "devices/lowpower/passes/trials.hpp"

namespace sluice::lowpower {
namespace {

constexpr double kMaxError = 0.05;
constexpr std::string_view kInputOp = "input";

struct NamedValue {
  ValueId value;
  ValueRange range;
};

/// Labels outlast a release better than ids do.
std::vector<NamedValue> name_values(const Graph& graph) {
  std::vector<NamedValue> names;
  std::map<std::pair<std::string_view, std::string_view>, uint32_t> seen;
  const auto add = [&](ValueId value, const std::string& label, std::string_view op) {
    if (graph.type(value).element == Element::f32)
      names.push_back({value, {label, std::string(op), seen[{label, op}]++}});
  };
  for (const Terminal& input : graph.inputs()) add(input.value, input.name, kInputOp);
  for (const Node& node : graph.nodes()) {
    for (const ValueId result : node.outputs) add(result, node.label, node.op.name());
  }
  return names;
}

/// Whether the function is so steep near zero that one step of 16 bits can change its result wholly.
bool is_steep(const Layer& layer) {
  if (layer.kind != Kind::unary) return false;
  const ops::UnaryKind kind = layer.node->op.as<ops::Unary>()->kind;
  return kind == ops::UnaryKind::log || kind == ops::UnaryKind::sqrt || kind == ops::UnaryKind::reciprocal;
}

class Planner {
 public:
  Planner(const Graph& graph, const CompileOptions& options, std::span<const StatePorts> state,
          std::shared_ptr<Device> device)
      : graph_(graph),
        options_(options),
        scaling_(options.scaling),
        state_(state),
        device_(std::move(device)),
        peaks_(graph),
        keep_float_(graph),
        names_(name_values(graph)) {}

  Converted run() {
    if (contains<ops::Sample>(graph_)) return fall_back("it does not take pictures");
    const bool complete = read_given();
    if (complete && scaling_.examples.empty()) return convert();
    Trials trials(graph_, state_, scaling_.examples, peaks_);
    try {
      trials.observe(device_->fallback_device(), peaks_);
    } catch (const Error& error) {
      return fall_back(fmt::format("its ranges are unknown, since the model fails on {}: {}",
                                   trials.describe(), error.what()));
    }
    Converted converted = convert();
    // Generated signals say nothing of ranges that were made for other data.
    if (calibrated_ && scaling_.examples.empty()) return converted;
    double error = measure_error(trials, converted);
    if (error > kMaxError && keep_steep_parts_in_floats())
      error = measure_error(trials, converted = convert());
    if (error > kMaxError) {
      return fall_back(
          fmt::format("in 16 bits the model's outputs are off by {:.0f}% on {}; the limit is {:.0f}%",
                      100 * error, trials.describe(), 100 * kMaxError));
    }
    if (converted.integer_multiplies > 0)
      notes_.push_back(
          fmt::format("On {}, the outputs are within {:.2g}% of f32's.", trials.describe(), 100 * error));
    return converted;
  }

  [[nodiscard]] FixedPointReport report(const Converted& converted) const {
    double multiplies = 0;
    for (const Node& node : graph_.nodes()) multiplies += multiplies_of(graph_, node);
    FixedPointReport report{multiplies > 0 ? converted.integer_multiplies / multiplies : 0,
                            converted.factors};
    for (size_t i = 0; i < report.factors.size(); ++i) {
      if (report.factors[i] == 0) continue;
      report.notes.push_back(fmt::format(
          "Input '{}' has scale factor {:g} ({}), and holds values up to {:.3g}.", graph_.inputs()[i].name,
          report.factors[i], origins_[i], kFullScale / report.factors[i]));
    }
    if (converted.table_error > 0)
      report.notes.push_back(
          fmt::format("Tables are within {:.2g}% of their results' range.", 100 * converted.table_error));
    report.notes.insert(report.notes.end(), notes_.begin(), notes_.end());
    return report;
  }

  [[nodiscard]] std::vector<ValueRange> ranges() const {
    std::vector<ValueRange> ranges;
    for (const auto& [value, range] : names_)
      ranges.emplace_back(range).peak = keep_float_[value] ? -peaks_[value] : peaks_[value];
    return ranges;
  }

 private:
  /// Gives whether the options have a range for every value.
  bool read_given() {
    std::map<std::tuple<std::string_view, std::string_view, uint32_t>, float> given;
    for (const ValueRange& range : scaling_.ranges) {
      require(std::isfinite(range.peak), "the range of '{}' is damaged", range.label);
      given[{range.label, range.op, range.occurrence}] = range.peak;
    }
    bool complete = true;
    for (const auto& [value, name] : names_) {
      const auto found = given.find({name.label, name.op, name.occurrence});
      complete = complete && found != given.end();
      if (found == given.end()) continue;
      peaks_[value] = std::abs(found->second);
      calibrated_ = calibrated_ || name.op != kInputOp;
      keep_float_[value] = std::signbit(found->second);
    }
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      const auto& [name, value] = graph_.inputs()[i];
      const float factor = i < scaling_.factors.size() ? scaling_.factors[i] : 0;
      require(factor == 0 || (factor >= 1e-20F && factor <= 1e20F), "input '{}' cannot have scale factor {}",
              name, factor);
      const bool is_state = std::ranges::count(state_, i, &StatePorts::input) != 0;
      const bool is_seen = peaks_[value] != 0 || !scaling_.examples.empty();
      origins_.emplace_back(factor != 0 ? "given"
                            : is_state  ? "that of its state"
                            : is_seen   ? "from examples"
                                        : "assumed");
      if (factor != 0) {
        peaks_[value] = static_cast<float>(kFullScale / factor);
      } else if (!is_state && !is_seen) {
        peaks_[value] = 1;
      }
    }
    return complete;
  }

  [[nodiscard]] Converted convert() const {
    const Layers layers(graph_, keep_float_, why_float_);
    return convert_layers(layers, choose_scales(layers, peaks_, scaling_.factors, state_), state_,
                          options_.precision == Precision::int8 ? Element::i8 : Element::i16);
  }

  [[nodiscard]] double measure_error(const Trials& trials, const Converted& converted) const {
    try {
      return trials.error_of(converted.graph, device_);
    } catch (const Error&) {
      // Such as an index, computed from rounded values, that is out of range.
      return INFINITY;
    }
  }

  /// Keeps in floats all that leads up to a steep function. False if there is none.
  bool keep_steep_parts_in_floats() {
    const Layers layers(graph_, keep_float_, why_float_);
    ValueMap<bool> leads(graph_);
    for (auto layer = layers.all.rbegin(); layer != layers.all.rend(); ++layer) {
      const Node& node = *layer->node;
      if (!is_steep(*layer) &&
          std::ranges::none_of(node.outputs, [&](ValueId result) { return leads[result]; }))
        continue;
      for (const ValueId input : node.inputs) leads[input] = true;
      keep_in_floats(node);
    }
    why_float_ = "it leads to a logarithm, root or reciprocal that needs more than 16 bits";
    return std::ranges::any_of(layers.all, is_steep);
  }

  void keep_in_floats(const Node& node) {
    for (const ValueId result : node.outputs) keep_float_[result] = true;
  }

  Converted fall_back(const std::string& reason) {
    notes_.push_back(fmt::format("The device leaves the whole model to the CPU: {}.", reason));
    why_float_ = reason;
    for (const Node& node : graph_.nodes()) keep_in_floats(node);
    return convert();
  }

  const Graph& graph_;
  const CompileOptions& options_;
  const Scaling& scaling_;
  std::span<const StatePorts> state_;
  std::shared_ptr<Device> device_;
  ValueMap<float> peaks_;
  ValueMap<bool> keep_float_;  // to be computed in floats
  bool calibrated_ = false;    // some given range is for this graph
  std::vector<NamedValue> names_;
  std::vector<std::string_view> origins_;  // of each input's factor
  std::vector<std::string> notes_;
  std::string why_float_ = "calibration found that it needs more than 16 bits";
};

Graph to_fixed_point(const Graph& graph, const CompileOptions& options, CompiledModel& model,
                     const std::shared_ptr<Device>& device, std::vector<ValueRange>* ranges) {
  const Target& target = device->target();
  Planner planner(graph, options, model.state, device);
  const Converted converted = planner.run();
  model.fixed_point = planner.report(converted);
  if (ranges != nullptr) *ranges = planner.ranges();

  for (const Node& node : converted.graph.nodes()) {
    const auto reason = converted.refusals.find({node.label, std::string(node.op.name())});
    if (is_view_op(node.op) || node.op.as<ops::Concat>() != nullptr) continue;
    if (reason != converted.refusals.end()) {
      model.refusals.push_back({reason->first.second, node.label, reason->second});
    } else if (converted.graph.type(node.outputs[0]).element == Element::f32 && only_moves(node.op)) {
      model.refusals.push_back({std::string(node.op.name()), node.label, "it moves floats for the CPU"});
    }
  }
  const Graph simplified = passes::simplify(passes::merge_permutes(converted.graph, target), target);
  Graph result = passes::fuse_epilogues(simplified, *target.fallback);
  for (const StatePorts& ports : model.state)
    model.inputs[ports.input].type = model.output_types[ports.output] =
        result.type(result.inputs()[ports.input].value);
  return result;
}

}  // namespace

Passes own_passes(std::shared_ptr<Device> fallback, std::vector<ValueRange>* ranges) {
  const auto run = [fallback = std::move(fallback), ranges](const Graph& graph, const CompileOptions& options,
                                                            CompiledModel& model) {
    return to_fixed_point(graph, options, model, make_device(fallback), ranges);
  };
  return {.model = {{kFixedPointPass, run}}};
}

}  // namespace sluice::lowpower
