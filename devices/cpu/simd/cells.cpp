#include "devices/cpu/simd/cells.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/cells.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

using ops::Cell;

HWY_INLINE Vec logistic(Vec x) { return splat(1) / one_plus_exp(x, -1); }

/// Up to one vector of one row of a step.
struct Lanes {
  const CellStep& step;
  int64_t row;
  int64_t column;
  int64_t count;

  [[nodiscard]] HWY_INLINE Vec read(const float* from) const {
    return count >= kLanes ? load(from + column) : load_part(from + column, count);
  }
  HWY_INLINE void write(Vec value, float* to) const {
    count >= kLanes ? store(value, to + column) : store_part(value, to + column, count);
  }

  [[nodiscard]] HWY_INLINE Vec past(int64_t gate) const {
    return read(step.sums.data + row * step.sums.row + gate * step.extent.columns);
  }
  [[nodiscard]] HWY_INLINE Vec given(int64_t gate) const {
    return read(step.given.data + row * step.given.row + gate * step.extent.columns);
  }
  [[nodiscard]] HWY_INLINE Vec sum(int64_t gate) const { return past(gate) + given(gate); }
  [[nodiscard]] HWY_INLINE Vec state() const { return read(step.state.data + row * step.state.row); }
};

HWY_INLINE Vec reset_of(const Lanes& at) { return logistic(at.sum(1)) * at.state(); }
HWY_INLINE Vec rnn_of(const Lanes& at) { return tanh_of(at.sum(0)); }

template <bool kLinearFirst>
HWY_INLINE Vec gru_of(const Lanes& at) {
  const Vec fresh =
      tanh_of(kLinearFirst ? hn::MulAdd(at.past(2) + at.read(at.step.bias), logistic(at.sum(1)), at.given(2))
                           : at.sum(2));
  return hn::MulAdd(logistic(at.sum(0)), at.state() - fresh, fresh);
}

HWY_INLINE Vec lstm_of(const Lanes& at) {
  float* memory = at.step.memory + at.row * at.step.extent.columns;
  const Vec kept = hn::MulAdd(logistic(at.sum(2)), at.read(memory), logistic(at.sum(0)) * tanh_of(at.sum(3)));
  at.write(kept, memory);
  return logistic(at.sum(1)) * tanh_of(kept);
}

template <Vec (*kCompute)(const Lanes&)>
void set_next(const CellStep& step) {
  for (int64_t row = 0; row < step.extent.rows; ++row) {
    for (int64_t column = 0; column < step.extent.columns; column += kLanes) {
      const Lanes at{step, row, column, step.extent.columns - column};
      at.write(kCompute(at), step.next.data + row * step.next.row);
    }
  }
}

}  // namespace

void reset_state(const CellStep& step) { set_next<reset_of>(step); }

void finish_step(const CellStep& step) {
  switch (step.cell) {
    case Cell::rnn: return set_next<rnn_of>(step);
    case Cell::gru: return set_next<gru_of<false>>(step);
    case Cell::gru_linear_first: return set_next<gru_of<true>>(step);
    case Cell::lstm: return set_next<lstm_of>(step);
  }
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(reset_state)
SLUICE_DISPATCH(finish_step)
#endif
