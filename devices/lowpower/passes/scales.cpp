#include "devices/lowpower/passes/scales.hpp"

#include <algorithm>

#include "core/graph/ops/fixed.hpp"
#include "core/graph/ops/movement.hpp"

namespace sluice::lowpower {
namespace {

using namespace ops;

constexpr double kMargin = 1.001;  // keeps a value that meets its bound from saturating
// A proven bound is used, in place of the observed peak, unless it is over this many times larger.
constexpr double kMaxSlack = 4;
// A value whose group's scale is this many times coarser than its own is computed at its own scale, then
// requantised.
constexpr double kMaxCoarsening = 32;
// A cell state grows for as long as its forget gate stays open, and its small steps matter more than its
// size.
constexpr double kCellPeak = 32;

/// Whether the function's results reach towards 1 and never pass it.
bool is_squashing(UnaryKind kind) {
  using enum UnaryKind;
  return kind == sigmoid || kind == hard_sigmoid || kind == tanh || kind == erf || kind == sign ||
         kind == sin || kind == cos;
}

class ScaleChooser {
 public:
  ScaleChooser(const Layers& layers, const ValueMap<float>& seen)
      : layers_(layers),
        graph_(layers.graph),
        seen_(seen),
        peaks_(graph_),
        preferred_(graph_, INFINITY),
        parents_(graph_),
        scales_(graph_) {
    for (const ValueId value : values_of(graph_)) {
      parents_[value] = value;
      const Tensor& constant = graph_.constant(value);
      if (constant && constant.element() == Element::f32) set_peak(value, finite_peak(constant) * kMargin);
    }
  }

  ValueMap<Scale> run(std::span<const float> factors, std::span<const StatePorts> state) {
    ValueMap<bool> given(graph_);
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      const ValueId value = graph_.inputs()[i].value;
      set_peak(value, observed(value));
      // A state holds only what is written to it.
      const auto ports = std::ranges::find(state, i, &StatePorts::input);
      if (ports != state.end()) {
        join(value, graph_.outputs()[ports->output].value);
        preferred_[value] = INFINITY;
      }
      if (i >= factors.size() || factors[i] == 0) continue;
      given[value] = true;
      preferred_[value] = factors[i];
      peaks_[value] = kFullScale / factors[i];
    }
    for (const Layer& layer : layers_.all) visit(layer);

    ValueMap<double> coarsest(graph_, INFINITY);
    for (const ValueId value : values_of(graph_))
      coarsest[root(value)] = std::min(coarsest[root(value)], preferred_[value]);
    for (const ValueId value : values_of(graph_)) {
      Scale& scale = scales_[value];
      scale.shared = std::isinf(coarsest[root(value)]) ? kFullScale : coarsest[root(value)];
      const bool apart = std::isfinite(preferred_[value]) &&
                         preferred_[value] > kMaxCoarsening * scale.shared && is_computed_with(value);
      scale.own = given[value] || apart ? preferred_[value] : scale.shared;
    }
    return std::move(scales_);
  }

 private:
  ValueId root(ValueId value) {
    while (parents_[value] != value) value = parents_[value] = parents_[parents_[value]];
    return value;
  }
  void join(ValueId value, ValueId operand) {
    // Zeros are the same at any scale, and one such constant may serve unrelated layers.
    if (!graph_.constant(operand) || peaks_[operand] != 0) parents_[root(value)] = root(operand);
  }

  void set_peak(ValueId value, double peak) {
    peaks_[value] = peak;
    if (peak > 0) preferred_[value] = scale_for(peak);
  }

  [[nodiscard]] double observed(ValueId value) const { return seen_[value] > 0 ? seen_[value] : 1; }

  [[nodiscard]] double within(ValueId value, double bound) const {
    return seen_[value] > 0 && bound > kMaxSlack * seen_[value] ? seen_[value] : bound * kMargin;
  }

  [[nodiscard]] bool is_computed_with(ValueId value) const {
    return std::ranges::any_of(layers_.users[value], [&](const Node* user) {
      return user != nullptr && !only_moves(user->op) && user->op.as<Recurrent>() == nullptr;
    });
  }

  /// The magnitude at which the value's one user saturates; infinite if it does not, or if there are several.
  [[nodiscard]] double saturation_point(ValueId value) const {
    while (layers_.users[value].size() == 1 && layers_.users[value][0] != nullptr) {
      const Node& user = *layers_.users[value][0];
      const Layer& layer = *layers_.producer(user.outputs[0]);
      if (layer.kind == Kind::recurrent && user.inputs[0] == value)
        return fixed::kGateReach +
               weights_of(graph_, user).result_bound(std::max(observed(user.inputs[2]), 1.0));
      const auto* unary = user.op.as<Unary>();
      if (unary != nullptr && unary->kind == UnaryKind::sigmoid) return fixed::kGateReach;
      if (unary != nullptr && unary->kind == UnaryKind::tanh) return fixed::kGateReach / 2;
      if (!is_one_of<Reshape, Transpose>(user.op)) break;
      value = user.outputs[0];
    }
    return INFINITY;
  }

  /// For an op that has Limits.
  void set_clamped_peak(ValueId value, double bound) {
    const double peak = within(value, bound);
    const double enough = saturation_point(value) * kMargin;
    scales_[value].clamps = enough <= std::min(bound, kMaxSlack * kMaxSlack * peak);
    set_peak(value, scales_[value].clamps ? enough : peak);
  }

  [[nodiscard]] double unary_bound(const Node& node) const {
    constexpr int kSteps = 128;
    const Tensor points({Element::f32, {2 * kSteps + 1}});
    for (int i = -kSteps; i <= kSteps; ++i)
      points.as<float>()[i + kSteps] = static_cast<float>(peaks_[node.inputs[0]] * i / kSteps);
    return finite_peak(node.op.run({&points, 1})[0]);
  }

  [[nodiscard]] double binary_bound(const Node& node) const {
    const double a = peaks_[node.inputs[0]];
    const double b = peaks_[node.inputs[1]];
    switch (node.op.as<Binary>()->kind) {
      case BinaryKind::add:
      case BinaryKind::sub: return a + b;
      case BinaryKind::mul: return a * b;
      case BinaryKind::prelu: return a * std::max(b, 1.0);
      case BinaryKind::div:
        return a / std::abs(std::ranges::min(graph_.constant(node.inputs[1]).as<float>(), {},
                                             [](float x) { return std::abs(x); }));
      default: return std::max(a, b);
    }
  }

  void visit_recurrent(const Layer& layer) {
    const Node& node = *layer.node;
    const bool mixes = gate_count(node.op.as<Recurrent>()->cell) == 3;
    set_peak(node.outputs[0],
             std::max(kMargin, mixes ? std::min(peaks_[layer.data[1]], observed(layer.data[1])) : 0));
    join(node.outputs[0], layer.data[1]);
    if (node.outputs.size() == 1) return;
    const auto steps = static_cast<double>(graph_.shape(node.outputs[0])[0]);
    const ValueId first = layer.data[2];
    set_peak(node.outputs[1],
             graph_.constant(first) ? std::min(kCellPeak, (steps + peaks_[first]) * kMargin) : kCellPeak);
    join(node.outputs[1], first);
  }

  void visit(const Layer& layer) {
    const Node& node = *layer.node;
    if (layer.kind == Kind::fallback) {
      for (const ValueId result : node.outputs) set_peak(result, observed(result));
      return;
    }
    const ValueId result = node.outputs[0];
    double widest = 0;
    for (const ValueId operand : layer.data) {
      widest = std::max(widest, peaks_[operand]);
      if (layer.kind == Kind::move || layer.kind == Kind::magnitude) join(result, operand);
    }
    switch (layer.kind) {
      case Kind::move: peaks_[result] = widest; break;
      case Kind::magnitude: set_peak(result, within(result, std::hypot(widest, widest))); break;
      case Kind::recurrent: visit_recurrent(layer); break;
      case Kind::binary: set_clamped_peak(result, binary_bound(node)); break;
      case Kind::unary:
        set_peak(result,
                 is_squashing(node.op.as<Unary>()->kind) ? kMargin : within(result, unary_bound(node)));
        break;
      case Kind::product: {
        const Weights weights = weights_of(graph_, node);
        set_clamped_peak(result, std::min<double>(weights.result_bound(widest),
                                                  std::max(std::abs(weights.low), std::abs(weights.high))));
        break;
      }
      case Kind::pool: {
        const auto* reduce = node.op.as<Reduce>();
        const int64_t terms = graph_.type(node.inputs[0]).count() / graph_.type(result).count();
        const bool sums = reduce != nullptr && reduce->kind == ReduceKind::sum;
        set_peak(result, sums ? within(result, widest * static_cast<double>(terms)) : widest * kMargin);
        break;
      }
      default: break;
    }
  }

  const Layers& layers_;
  const Graph& graph_;
  const ValueMap<float>& seen_;
  ValueMap<double> peaks_;
  ValueMap<double> preferred_;  // the scale that holds the peak; infinite where any will do
  ValueMap<ValueId> parents_;
  ValueMap<Scale> scales_;
};

}  // namespace

float finite_peak(const Tensor& tensor) {
  float peak = 0;
  for (const float x : tensor.as<float>()) peak = std::abs(x) > peak && std::isfinite(x) ? std::abs(x) : peak;
  return peak;
}

double scale_for(double peak) {
  int exponent = 0;
  const double fraction = std::frexp(kFullScale / std::clamp(peak, 1e-20, 1e30), &exponent);
  return std::ldexp(std::floor(fraction * 16), exponent - 4);
}

ValueMap<Scale> choose_scales(const Layers& layers, const ValueMap<float>& peaks,
                              std::span<const float> factors, std::span<const StatePorts> state) {
  return ScaleChooser(layers, peaks).run(factors, state);
}

}  // namespace sluice::lowpower
