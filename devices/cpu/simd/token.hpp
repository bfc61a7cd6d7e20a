#pragma once

#include "devices/cpu/simd/simd.hpp"

// The arithmetic of core/graph/ops/token.hpp.

namespace sluice::cpu::simd {

/// Depths and groups are multiples of this, which is whole vectors on every instruction set.
inline constexpr int64_t kDepthMultiple = 16;

struct MatVec {
  In rows;
  Out out;
  int64_t count = 0;  ///< of rows
  int64_t depth = 0;
  Element element{};  ///< of the weights
  const void* weights = nullptr;
  const float* bias = nullptr;
  const float* scales = nullptr;  ///< of i8 weights
  int64_t group = 0;              ///< the weights that share a scale; without scales, the depth
};

extern Dispatched<void(const MatVec& op, Interval columns)> matvec;

/// The most positions that `attend` takes.
inline constexpr int64_t kAttendedPositions = 128;

/// One query's attention over some neighbouring positions.
struct Attending {
  int64_t heads = 0;
  int64_t depth = 0;
  const float* query = nullptr;
  Element element{};  ///< of the keys and values
  const void* keys = nullptr;
  const void* values = nullptr;
  int64_t positions = 0;
};

/// A softmax that is yet to be merged with others and divided.
struct Attended {
  float* peaks = nullptr;   ///< each head's highest score
  float* totals = nullptr;  ///< each head's sum of exp(score - peak)
  float* sums = nullptr;    ///< of the values, weighted by those
};

/// `scores` has room for kAttendedPositions for each head.
extern Dispatched<void(const Attending& op, float* scores, Attended result)> attend;

}  // namespace sluice::cpu::simd
