#include <algorithm>
#include <functional>

#include "core/import/control.hpp"
#include "core/import/tflite/call.hpp"

// LSTM and plain recurrent layers over a sequence. They are loops, since the graph's own Recurrent op has no
// bound on the cell state, and Keras's layers are all converted with one.

namespace sluice::tflite {
namespace {

/// From one step's input [batch, width] and the states, the next states. The first is the step's result.
using Step = std::function<Exprs(Expr x, const Exprs& states, const Exprs& weights)>;

/// `x` and the result are [steps, batch, width]. Each state starts as zeros of its width.
Expr run_steps(Expr x, const Ints& state_widths, const Exprs& weights, bool backwards, const Step& step) {
  Loop loop{{},
            {{Feed::sliced, 0, backwards ? Slicing{0, -1, -1} : Slicing{}}},
            {{backwards ? Collect::joined_backwards : Collect::joined}}};
  Exprs operands{x.with(Tensor::scalar(Element::i64, -1)), x.with(Tensor::scalar(Element::boolean, 1)), x};
  for (const int64_t width : state_widths) {
    loop.inputs.push_back({Feed::carried, static_cast<uint32_t>(loop.inputs.size())});
    operands.push_back(x.with(Tensor({x.element(), {x.size(1), width}})));
  }
  for (const Expr weight : weights) {
    if (!weight) continue;
    loop.inputs.emplace_back();
    operands.push_back(weight);
  }
  return add_loop(loop, operands, [&](Graph& body, const Exprs& inputs) {
    body.set_label(x.graph().label());
    auto next = inputs.begin() + 1 + std::ssize(state_widths);
    const Exprs states(inputs.begin() + 1, next);
    Exprs inner;
    for (const Expr weight : weights) inner.push_back(weight ? *next++ : Expr());
    Exprs results = step(squeeze(inputs[0], {0}), states, inner);
    results.insert(results.begin(), unsqueeze(results[0], {0}));
    return results;
  })[0];
}

/// A weight or a bias in real numbers, or nothing. Quantised ones are converted now, and not at each step.
Expr parameter(const Call& call, size_t index) {
  if (!call.optional(index)) return {};
  const schema::Tensor& tensor = call.input_tensor(index);
  if (count_of(tensor.shape()) == 1 && tensor.shape()->Get(0) == 0) return {};  // absent, in old files
  const std::optional<Scales> given = scales_of(tensor);
  if (!given) return call[index];
  const Tensor integers = call.context().model.constant(tensor);
  require(integers && given->scales.size() == 1 && given->zero_points[0] == 0 &&
              integers.element() != Element::u8,
          "input {} must be signed constants with one scale and no zero point", index);
  return call.constant(integers.cast(Element::f32)) * given->scales[0];
}

/// The weights are [out, in].
Expr product(Expr x, Expr weights) {
  require(static_cast<bool>(weights), "some weights are missing");
  return matmul(x, swap_axes(weights, 0, 1));
}

Expr swap_unless(bool time_major, Expr x) {
  require(x.rank() == 3, "the sequence must have 3 axes");
  return time_major ? x : swap_axes(x, 0, 1);
}

Results sequence_rnn(const Call& call) {
  const auto& options = call.options<schema::SequenceRNNOptions>();
  const Expr driven = product(swap_unless(options.time_major(), call[0]), parameter(call, 1));
  const Expr x = driven + call[3];
  const Step step = [&](Expr input, const Exprs& states, const Exprs& weights) -> Exprs {
    return {activate(input + product(states[0], weights[0]), options.activation())};
  };
  return swap_unless(options.time_major(), run_steps(x, {x.size(2)}, {parameter(call, 2)}, false, step));
}

/// One direction of an LSTM. Without an input gate, it takes in as much as it forgets.
class Lstm {
 public:
  /// The op's inputs from `first` are four input weights, four recurrent weights, three peepholes, four
  /// biases, and the projection's weights and bias. Each four are for the gates: input, forget, candidate,
  /// output.
  template <class Options>
  Lstm(const Call& call, const Options& options, size_t first)
      : activation_(options.activation()),
        cell_clip_(options.cell_clip()),
        projection_clip_(options.projection_clip()) {
    for (size_t i = 0; i < kNorms; ++i) weights_.push_back(parameter(call, first + i));
    weights_.resize(size_t{kNorms} + kGates);
    first_gate_ = weights_[kInputs] ? 0 : 1;
  }

  /// Normalises each gate, and scales it by one of the four inputs from `first`.
  void normalise_gates(const Call& call, size_t first) {
    for (size_t gate = 0; gate < kGates; ++gate) weights_[kNorms + gate] = parameter(call, first + gate);
  }

  [[nodiscard]] Expr run(Expr x, bool backwards) const {
    Exprs inner = weights_;
    const Expr recurrent = all_gates(kRecurrent);
    std::fill_n(inner.begin(), kPeepholes, Expr());
    inner[kRecurrent] = recurrent;
    return run_steps(product(x, all_gates(kInputs)), {recurrent.size(1), recurrent.size(0) / gates()}, inner,
                     backwards,
                     [&](Expr input, const Exprs& states, const Exprs& w) { return step(input, states, w); });
  }

 private:
  // Where each group starts among the weights.
  enum : size_t { kInputs = 0, kRecurrent = 4, kPeepholes = 8, kBiases = 11, kProjection = 15, kNorms = 17 };
  enum : size_t { kInputGate, kForgetGate, kCandidate, kOutputGate, kGates };

  [[nodiscard]] int64_t gates() const { return static_cast<int64_t>(kGates) - first_gate_; }
  [[nodiscard]] Expr all_gates(int64_t group) const {
    return concat({weights_.begin() + group + first_gate_, weights_.begin() + group + kGates}, 0);
  }
  static Expr clipped(Expr x, float bound) { return bound > 0 ? clamp_between(x, -bound, bound) : x; }

  [[nodiscard]] Exprs step(Expr input, const Exprs& states, const Exprs& w) const {
    constexpr float kEpsilon = 1e-8F;
    const Expr sums = input + product(states[0], w[kRecurrent]);
    Expr cell = states[1];
    const auto gate = [&](size_t which, Expr peephole) {
      Expr sum = slice(sums, 1, (static_cast<int64_t>(which) - first_gate_) * cell.size(1), cell.size(1));
      if (peephole) sum = sum + cell * peephole;
      if (w[kNorms + which]) sum = emit(Normalize{1, kEpsilon}, {sum}) * w[kNorms + which];
      sum = sum + w[kBiases + which];
      return which == kCandidate ? activate(sum, activation_) : unary(UnaryKind::sigmoid, sum);
    };
    const Expr forget = gate(kForgetGate, w[kPeepholes + 1]);
    const Expr take = first_gate_ == 0 ? gate(kInputGate, w[kPeepholes]) : forget.scalar(1) - forget;
    const Expr taken = take * gate(kCandidate, {});
    cell = clipped(cell * forget + taken, cell_clip_);
    const Expr shown = gate(kOutputGate, w[kPeepholes + 2]);
    Expr result = shown * activate(cell, activation_);
    if (!w[kProjection]) return {result, cell};
    result = product(result, w[kProjection]);
    if (w[kProjection + 1]) result = result + w[kProjection + 1];
    return {clipped(result, projection_clip_), cell};
  }

  schema::Activation activation_;
  float cell_clip_;
  float projection_clip_;
  Exprs weights_;
  int64_t first_gate_ = 0;
};

Results unidirectional_lstm(const Call& call) {
  constexpr size_t kNormWeights = 20;
  const auto& options = call.options<schema::UnidirectionalSequenceLSTMOptions>();
  require(!options.diagonal_recurrence(), "diagonal recurrent weights are not supported");
  Lstm layer(call, options, 1);
  layer.normalise_gates(call, kNormWeights);
  return swap_unless(options.time_major(), layer.run(swap_unless(options.time_major(), call[0]), false));
}

Results bidirectional_lstm(const Call& call) {
  constexpr size_t kBackwardWeights = 18;
  constexpr size_t kAuxiliaryInput = 39;
  const auto& options = call.options<schema::BidirectionalSequenceLSTMOptions>();
  require(!call.optional(kAuxiliaryInput), "an auxiliary input is not supported");
  const Expr x = swap_unless(options.time_major(), call[0]);
  const Exprs both{swap_unless(options.time_major(), Lstm(call, options, 1).run(x, false)),
                   swap_unless(options.time_major(), Lstm(call, options, kBackwardWeights).run(x, true))};
  return options.merge_outputs() ? Exprs{concat(both, 2)} : both;
}

}  // namespace

Converters recurrent_converters() {
  return {
      {"BIDIRECTIONAL_SEQUENCE_LSTM", bidirectional_lstm},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", unidirectional_lstm},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", sequence_rnn},
  };
}

}  // namespace sluice::tflite
