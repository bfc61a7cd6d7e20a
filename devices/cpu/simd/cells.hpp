#pragma once

#include "core/graph/ops/recurrent.hpp"
#include "devices/cpu/simd/simd.hpp"

namespace sluice::cpu::simd {

/// One step of a recurrent layer for some sequences, one to a row. Columns are dense.
struct CellStep {
  ops::Cell cell{};
  Extent extent;  ///< of the state
  Out sums;       ///< the state's product with the weights, gate by gate
  In given;       ///< the input's, laid out alike
  In state;
  Out next;
  const float* bias = nullptr;  ///< `gru_linear_first`'s inner one
  float* memory = nullptr;      ///< an LSTM's cell state, dense, updated in place
};

/// For `Cell::gru`: sets `next` to the state times the reset gate.
extern Dispatched<void(const CellStep& step)> reset_state;
/// Sets `next` to the next state.
extern Dispatched<void(const CellStep& step)> finish_step;

}  // namespace sluice::cpu::simd
