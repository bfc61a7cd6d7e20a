#include "core/graph/ops/recurrent.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/ops/control.hpp"
#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

bool has_fourth_operand(Cell cell) { return cell == Cell::lstm || cell == Cell::gru_linear_first; }

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// One step as a formula.
class CellFormula {
 public:
  /// `values` are the op's operands, with one step of the first, and the peepholes if there are any.
  CellFormula(Cell cell, const CellVariant& variant, Exprs values)
      : cell_(cell), variant_(variant), values_(std::move(values)) {}

  /// The next state, and an LSTM's next cell state.
  [[nodiscard]] Exprs next() const {
    const Expr x = values_[0];
    const Expr weights = values_[1];
    const Expr state = values_[2];
    if (cell_ == Cell::rnn) return {apply(0, UnaryKind::tanh, bounded(matmul(state, weights) + x))};
    if (cell_ == Cell::lstm) return lstm(matmul(state, weights) + x, values_[3]);
    const Expr both = gate(matmul(state, part(weights, 0, 2)) + part(x, 0, 2));
    const Expr reset = part(both, 1);
    const Expr past = cell_ == Cell::gru ? matmul(reset * state, part(weights, 2))
                                         : (matmul(state, part(weights, 2)) + values_[3]) * reset;
    const Expr fresh = candidate(past + part(x, 2));
    return {fresh + part(both, 0) * (state - fresh)};
  }

 private:
  [[nodiscard]] Exprs lstm(Expr sums, Expr memory) const {
    const auto peephole_gate = [&](int64_t number, Expr at) {
      return gate(variant_.peepholes ? part(sums, number) + part(values_[4], number) * at
                                     : part(sums, number));
    };
    const Expr input = peephole_gate(0, memory);
    const Expr forget = variant_.coupled ? input.scalar(1) - input : peephole_gate(2, memory);
    const Expr kept = forget * memory + input * candidate(part(sums, 3));
    return {peephole_gate(1, kept) * apply(2, UnaryKind::tanh, kept), kept};
  }

  [[nodiscard]] Expr part(Expr gates, int64_t first, int64_t count = 1) const {
    const int64_t hidden = values_[1].size(0);
    return slice(gates, -1, first * hidden, count * hidden);
  }
  [[nodiscard]] Expr bounded(Expr x) const {
    return variant_.clip > 0 ? unary(UnaryKind::clip, x, -variant_.clip, variant_.clip) : x;
  }
  [[nodiscard]] Expr apply(size_t role, UnaryKind usual, Expr x) const {
    const CellVariant::Function& function = variant_.functions.at(role);
    return function.apply != nullptr ? function.apply(x, function.alpha, function.beta) : unary(usual, x);
  }
  [[nodiscard]] Expr gate(Expr x) const { return apply(0, UnaryKind::sigmoid, bounded(x)); }
  [[nodiscard]] Expr candidate(Expr x) const { return apply(1, UnaryKind::tanh, bounded(x)); }

  Cell cell_;
  const CellVariant& variant_;
  Exprs values_;
};

RecurrentResults as_loop(const Recurrent& layer, const CellVariant& variant, Exprs operands) {
  const bool lstm = layer.cell == Cell::lstm;
  const LoopInput each_step{Feed::sliced, 0, layer.backwards ? Slicing{0, -1, -1} : Slicing{}};
  Loop loop{{},
            {each_step, {}, {Feed::carried, 1}},
            {{layer.backwards ? Collect::joined_backwards : Collect::joined}, {Collect::last, 1}}};
  if (lstm) {
    loop.inputs.push_back({Feed::carried, 2});
    loop.outputs.push_back({Collect::last, 2});
  }
  if (variant.peepholes) operands.push_back(variant.peepholes);
  loop.inputs.resize(operands.size());
  const Expr x = operands[0];
  if (variant.lengths) {
    const Expr times = along_axis(x.with(Tensor::ints(counting(0, x.size(0)))), 0, 3);
    operands.push_back(less(times, along_axis(cast(variant.lengths, Element::i64), 1, 3)));
    loop.inputs.push_back(each_step);
  }

  Types types;
  for (size_t i = 0; i < operands.size(); ++i) {
    types.push_back(operands[i].type());
    if (loop.inputs[i].feed == Feed::sliced) types.back().shape[0] = 1;
  }
  loop.body = make_body(types, [&](Graph& body, Exprs values) {
    body.set_label(x.graph().label());
    for (size_t i = 0; i < values.size(); ++i) {
      if (loop.inputs[i].feed == Feed::sliced) values[i] = squeeze(values[i], {0});
      if (loop.inputs[i].feed == Feed::invariant && operands[i].constant())
        values[i] = values[i].with(operands[i].constant());
    }
    Exprs next = CellFormula(layer.cell, variant, values).next();
    Expr shown = next[0];
    if (variant.lengths) {
      shown = select(values.back(), shown, shown.scalar(0));
      for (size_t i = 0; i < next.size(); ++i) next[i] = select(values.back(), next[i], values[2 + i]);
    }
    next.insert(next.begin(), unsqueeze(shown, {0}));
    return next;
  });
  operands.insert(operands.begin(),
                  {x.with(Tensor::scalar(Element::i64, -1)), x.with(Tensor::scalar(Element::boolean, 1))});
  const Exprs results = emit_all(loop, operands);
  return {results[0], results[1], lstm ? results[2] : Expr()};
}

bool is_usual(const CellVariant& variant) {
  return std::ranges::none_of(variant.functions,
                              [](const auto& function) { return function.apply != nullptr; }) &&
         !(variant.clip > 0) && !variant.coupled && !variant.peepholes && !variant.lengths;
}

}  // namespace

Types Recurrent::infer(Operands operands) const {
  require_operands(operands, has_fourth_operand(cell) ? 4 : 3);
  const Type& x = operands[0].type;
  require_float(x);
  require(x.rank() == 3 && operands[1].type.rank() == 2 && operands[1].type.is_static(),
          "a recurrent layer needs a sequence of rank 3 and weights of rank 2");
  const int64_t hidden = operands[1].type.shape[0];
  const int64_t width = gate_count(cell) * hidden;
  const Shape state{x.shape[1], hidden};
  const std::array<Shape, 4> wanted{Shape{x.shape[0], x.shape[1], width}, Shape{hidden, width}, state,
                                    cell == Cell::lstm ? state : Shape{hidden}};
  for (size_t i = 0; i < operands.size(); ++i) {
    require_same_element(x, operands[i].type);
    if (!std::ranges::equal(operands[i].type.shape, wanted.at(i), may_equal))
      fail("a recurrent layer has {} where it needs {}", to_string(operands[i].type.shape),
           to_string(wanted.at(i)));
  }
  Types results{{x.element, {x.shape[0], x.shape[1], hidden}}};
  if (cell == Cell::lstm) results.push_back({x.element, state});
  return results;
}

void Recurrent::evaluate(Tensors inputs, Tensors outputs) const {
  const int64_t steps = inputs[0].shape()[0];
  const int64_t batch = inputs[0].shape()[1];
  const int64_t width = inputs[0].shape()[2];
  const int64_t hidden = inputs[1].shape()[0];
  const Doubles x(inputs[0]);
  const Doubles weights(inputs[1]);
  const Doubles first(inputs[2]);
  const Doubles fourth(inputs.back());
  const Doubles all(outputs[0].shape());
  const Doubles memory(inputs[2].shape());
  if (cell == Cell::lstm) std::copy_n(&fourth[0], batch * hidden, &memory[0]);

  std::vector<double> sums(width);
  std::vector<double> scaled(hidden);
  const auto multiply = [&](const double* state, int64_t begin) {
    std::fill(sums.begin() + begin, sums.end(), 0);
    for (int64_t k = 0; k < hidden; ++k)
      add_scaled(&sums[begin], 1, &weights[k * width + begin], 1, state[k], width - begin);
  };
  for (int64_t row = 0; row < batch && hidden > 0; ++row) {
    const double* state = &first[row * hidden];
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t place = (backwards ? steps - 1 - step : step) * batch + row;
      const double* given = &x[place * width];
      double* next = &all[place * hidden];
      const auto sum = [&](int64_t gate, int64_t j) {
        return given[gate * hidden + j] + sums[gate * hidden + j];
      };
      multiply(state, 0);
      if (cell == Cell::gru) {
        for (int64_t j = 0; j < hidden; ++j) scaled[j] = sigmoid(sum(1, j)) * state[j];
        multiply(scaled.data(), 2 * hidden);
      }
      for (int64_t j = 0; j < hidden; ++j) {
        if (cell == Cell::rnn) {
          next[j] = std::tanh(sum(0, j));
        } else if (cell == Cell::lstm) {
          double& kept = memory[row * hidden + j];
          kept = sigmoid(sum(2, j)) * kept + sigmoid(sum(0, j)) * std::tanh(sum(3, j));
          next[j] = sigmoid(sum(1, j)) * std::tanh(kept);
        } else {
          double& past = sums[2 * hidden + j];
          if (cell == Cell::gru_linear_first) past = (past + fourth[j]) * sigmoid(sum(1, j));
          next[j] = std::lerp(std::tanh(sum(2, j)), state[j], sigmoid(sum(0, j)));
        }
      }
      state = next;
    }
  }
  all.store(outputs[0]);
  if (cell == Cell::lstm) memory.store(outputs[1]);
}

std::optional<Values> Recurrent::decompose(Graph& graph, const Values& inputs) const {
  const RecurrentResults results = as_loop(*this, {}, exprs(graph, inputs));
  return results.cell ? ids({results.all, results.cell}) : ids({results.all});
}

RecurrentResults recur(const Recurrent& layer, const CellVariant& variant, const Exprs& operands) {
  static_cast<void>(layer.infer(operands.at(0).graph().operands(ids(operands))));
  const int64_t steps = operands[0].size(0);
  CellVariant needed = variant;
  if (const Expr lengths = variant.lengths) {
    require(lengths.shape() == Shape{operands[0].size(1)} && steps != kDynamic,
            "there must be one length for each sequence");
    const auto is_whole = [&](int64_t length) { return length == steps; };
    if (lengths.constant() && std::ranges::all_of(lengths.constant().to_ints(), is_whole))
      needed.lengths = {};
  }
  if (!is_usual(needed) || steps <= 0) return as_loop(layer, needed, operands);
  const Exprs results = emit_all(layer, operands);
  return {results[0], squeeze(slice(results[0], 0, layer.backwards ? 0 : steps - 1, 1), {0}),
          results.size() > 1 ? results[1] : Expr()};
}

}  // namespace sluice::ops
