#pragma once

#include <array>

#include "core/graph/ops/expr.hpp"

// LSTM, GRU and plain recurrent layers.

namespace sluice::ops {

/// The gates lie side by side in the weights, in the order given here.
enum class Cell : uint8_t {
  rnn,
  gru,               ///< update, reset, candidate; the reset gate scales the state
  gru_linear_first,  ///< the same, but the reset gate scales the state's product with the weights
  lstm,              ///< input, output, forget, candidate
};
constexpr Cell last_value(Cell /*tag*/) { return Cell::lstm; }
constexpr int64_t gate_count(Cell cell) { return cell == Cell::rnn ? 1 : cell == Cell::lstm ? 4 : 3; }

/// One direction of a layer with the usual activations, given its input's product with the input weights.
/// Operands: that product with the biases [steps, batch, gates * hidden], the weights [hidden, gates *
/// hidden], the first state [batch, hidden]; then an LSTM's first cell state, or for `gru_linear_first` the
/// candidate's bias [hidden] inside the reset. Results: each step's state [steps, batch, hidden], then an
/// LSTM's last cell state.
struct Recurrent {
  static constexpr std::string_view kName = "Recurrent";
  Cell cell{};
  bool backwards = false;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
  /// Into a Loop.
  [[nodiscard]] std::optional<Values> decompose(Graph& graph, const Values& inputs) const;
};

using Activation = Expr (*)(Expr x, float alpha, float beta);

/// A layer's departures from the usual formulas.
struct CellVariant {
  struct Function {
    Activation apply = nullptr;  ///< null for the usual one
    float alpha = 0;
    float beta = 0;
  };
  std::array<Function, 3>
      functions;         ///< for the gates, the candidate and an LSTM's output; an RNN has the first
  float clip = 0;        ///< if positive, bounds what the gates and the candidate get
  bool coupled = false;  ///< an LSTM forgets as much as it takes in
  Expr peepholes;        ///< [3 * hidden], in the order of the gates
  Expr lengths;          ///< [batch]: past its length, a sequence gives zeros and keeps its state
};

struct RecurrentResults {
  Expr all;   ///< [steps, batch, hidden]
  Expr last;  ///< [batch, hidden]
  Expr cell;  ///< an LSTM's
};

/// Adds a Recurrent op where the variant is the usual one, and else a Loop. The operands are that op's.
RecurrentResults recur(const Recurrent& layer, const CellVariant& variant, const Exprs& operands);

}  // namespace sluice::ops
