#pragma once

#include <span>

#include "core/graph/ops/fixed.hpp"

// The arithmetic of core/graph/ops/fixed_arithmetic.hpp on vectors, chosen for the processor at run time. A
// function that returns a number returns how many values it saturated.

namespace sluice::lowpower::simd {

/// Filters are packed this many side by side, whatever the length of a vector.
inline constexpr int64_t kPanel = 16;

/// Neighbouring weights of a filter whose data are neighbours too.
struct Run {
  int64_t offset = 0;  ///< of the data
  int64_t count = 0;
  bool ends_span = false;
};

struct Filters {
  /// Panel by panel, run by run, pair by pair: two weights of each filter. An odd run ends in a zero. For a
  /// depthwise layer, whose runs are single taps, they are 16 bits wide and not paired.
  const std::byte* weights = nullptr;
  bool in_bytes = false;
  /// Panel by panel: the multipliers, the biases and the shifts.
  const int32_t* scaling = nullptr;
  std::span<const Run> runs;
  int64_t panel_size = 0;  ///< in weights
  int64_t count = 0;
};

/// A row of places at which filters are applied.
struct Positions {
  const int16_t* from = nullptr;
  int64_t from_step = 0;
  std::byte* to = nullptr;  ///< of the op's result type
  int64_t to_offset = 0;
  int64_t to_step = 0;
  int64_t count = 0;
  int gain = 0;
  fixed::Limits limits;
  bool wide = false;
};

uint64_t affine(const Filters& filters, const Positions& positions);
uint64_t depthwise(const Filters& filters, const Positions& positions);

/// One step of one sequence.
struct Step {
  std::span<const Filters> gates;
  const int16_t* given = nullptr;
  const int16_t* state = nullptr;
  int16_t* cell = nullptr;
  int16_t* next = nullptr;
};

uint64_t advance(const ops::FixedRecurrent& op, const Step& step);

/// The largest magnitude; NaN if there is one.
float peak(std::span<const float> values);
uint64_t encode(std::span<const float> values, float factor, int16_t* to);
uint64_t raise(const ops::Raise& op, std::span<const int32_t> values, int16_t* to, int32_t& gain);
uint64_t magnitudes(const int16_t* a, const int16_t* b, std::span<int16_t> to);

}  // namespace sluice::lowpower::simd
