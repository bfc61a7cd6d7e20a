#pragma once

#include "core/graph/ops/control.hpp"
#include "core/graph/ops/recurrent.hpp"
#include "core/import/source.hpp"

// Loops, branches and recurrent layers, for importers. Constant operands are constants inside bodies too.

namespace sluice::importing {

/// Adds `loop`, with a body from `build` whose types follow from the operands. A short loop whose sizes
/// change between iterations is unrolled instead, which keeps them static. May throw NeedsValues.
ops::Exprs add_loop(ops::Loop loop, ops::Exprs operands, const ops::BodyBuilder& build);

/// Adds only the branch that is taken, if that is known. May throw NeedsValues.
ops::Exprs add_if(ops::Expr condition, const ops::Exprs& operands, const ops::BodyBuilder& if_true,
                  const ops::BodyBuilder& if_false);

/// Gives a variable an input called `name` and an output called `name`.next, after all the others.
void add_state(Signature& signature, const std::string& name, const Type& type);

/// A layer in one or two directions, with its tensors as ONNX and OpenVINO have them but for the order of the
/// gates, which is `ops::Cell`'s.
struct RecurrentLayer {
  ops::Cell cell{};
  std::vector<bool> backwards;             ///< one per direction
  std::vector<ops::CellVariant> variants;  ///< one per direction
  ops::Expr x;                             ///< [steps, batch, inputs]
  ops::Expr input_weights;                 ///< [directions, gates * hidden, inputs]
  ops::Expr state_weights;                 ///< [directions, gates * hidden, hidden]
  ops::Expr bias;        ///< [directions, gates * hidden], then `gru_linear_first`'s inner bias
  ops::Expr state;       ///< [directions, batch, hidden]
  ops::Expr cell_state;  ///< the same, for an LSTM
};

/// Every step's state [steps, directions, batch, hidden], the last state, and an LSTM's last cell state.
ops::Exprs add_recurrent(const RecurrentLayer& layer);

/// From "forward", "reverse" or "bidirectional".
std::vector<bool> parse_directions(std::string_view name);

/// The function for one of a cell's roles, by its name in any letter case. One that has parameters takes them
/// from the fronts of the lists, while they last.
ops::CellVariant::Function parse_activation(ops::Cell cell, size_t role, std::string name,
                                            std::span<const float>& alphas, std::span<const float>& betas);

}  // namespace sluice::importing
