#include "devices/cpu/simd/token.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/token.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/elements-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {

HWY_INLINE Vec load(const int8_t* from) {
  return hn::ConvertTo(Tag(), hn::PromoteTo(WordTag(), hn::LoadU(hn::Rebind<int8_t, Tag>(), from)));
}

namespace {

HWY_INLINE float sum_of(Vec value) { return hn::GetLane(hn::SumOfLanes(Tag(), value)); }

/// These kernels read memory once, from end to end, and the processor's own prefetching stops at each page.
HWY_INLINE void prefetch_beyond(const void* place) {
  constexpr uintptr_t kDistance = 8192;
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(place) + kDistance), 0, 2);
}

template <class Weight, int kRows, int kColumns>
HWY_INLINE void matvec_tile(const MatVec& op, int64_t row, int64_t column) {
  const int64_t depth = op.depth;
  const int64_t groups = depth / op.group;
  const Weight* const weights = static_cast<const Weight*>(op.weights) + column * depth;
  const float* const rows = op.rows.data + row * op.rows.row;
  Vec sums[kRows][kColumns];
  SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
    SLUICE_UNROLL for (int c = 0; c < kColumns; ++c) sums[r][c] = splat(0);
  }
  for (int64_t group = 0, k = 0; group < groups; ++group) {
    for (const int64_t end = k + op.group; k < end; k += kLanes) {
      SLUICE_UNROLL for (int c = 0; c < kColumns; ++c) {
        if (c * sizeof(Weight) * kLanes % kAlignment == 0)
          prefetch_beyond(weights + k * kColumns + c * kLanes);
        Vec weight = load(weights + c * depth + k);
        if constexpr (sizeof(Weight) == 1) weight = weight * splat(op.scales[(column + c) * groups + group]);
        SLUICE_UNROLL for (int r = 0; r < kRows; ++r) sums[r][c] =
            hn::MulAdd(load(rows + r * op.rows.row + k), weight, sums[r][c]);
      }
    }
  }
  SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
    SLUICE_UNROLL for (int c = 0; c < kColumns; ++c) op.out.data[(row + r) * op.out.row + column + c] =
        sum_of(sums[r][c]) + op.bias[column + c];
  }
}

template <class Weight, int kColumns>
void matvec_columns(const MatVec& op, int64_t column) {
  int64_t row = 0;
  if constexpr (kRegisters >= 32) {
    for (; row + 4 <= op.count; row += 4) matvec_tile<Weight, 4, kColumns>(op, row, column);
  }
  for (; row + 2 <= op.count; row += 2) matvec_tile<Weight, 2, kColumns>(op, row, column);
  if (row < op.count) matvec_tile<Weight, 1, kColumns>(op, row, column);
}

template <class Weight>
void matvec_of(const MatVec& op, Interval columns) {
  for (; columns.begin + 4 <= columns.end; columns.begin += 4) matvec_columns<Weight, 4>(op, columns.begin);
  for (; columns.begin < columns.end; ++columns.begin) matvec_columns<Weight, 1>(op, columns.begin);
}

void matvec(const MatVec& op, Interval columns) {
  if (op.element == Element::i8) return matvec_of<int8_t>(op, columns);
  op.element == Element::f16 ? matvec_of<F16>(op, columns) : matvec_of<float>(op, columns);
}

template <class Stored>
void score_keys(const Attending& op, float* scores) {
  const float scale = 1 / std::sqrt(static_cast<float>(op.depth));
  const auto* key = static_cast<const Stored*>(op.keys);
  for (int64_t at = 0; at < op.positions; ++at) {
    for (int64_t head = 0; head < op.heads; ++head) {
      Vec sum = splat(0);
      for (int64_t k = 0; k < op.depth; k += kLanes, key += kLanes) {
        prefetch_beyond(key);
        sum = hn::MulAdd(load(op.query + head * op.depth + k), load(key), sum);
      }
      scores[head * kAttendedPositions + at] = scale * sum_of(sum);
    }
  }
}

template <class Stored, int kPositions>
HWY_INLINE void add_values(const Attending& op, const float* shares, int64_t at, float* sums) {
  const int64_t width = op.heads * op.depth;
  const Stored* const values = static_cast<const Stored*>(op.values) + at * width;
  for (int64_t head = 0, k = 0; head < op.heads; ++head) {
    for (const int64_t end = k + op.depth; k < end; k += kLanes) {
      Vec sum = load(sums + k);
      SLUICE_UNROLL for (int i = 0; i < kPositions; ++i) {
        prefetch_beyond(values + (kPositions - 1) * width + k * kPositions + i * kLanes);
        sum =
            hn::MulAdd(splat(shares[head * kAttendedPositions + at + i]), load(values + i * width + k), sum);
      }
      store(sum, sums + k);
    }
  }
}

template <class Stored>
void attend_to(const Attending& op, float* scores, Attended result) {
  score_keys<Stored>(op, scores);
  const int64_t padded = (op.positions + kLanes - 1) / kLanes * kLanes;
  for (int64_t head = 0; head < op.heads; ++head) {
    float* const own = scores + head * kAttendedPositions;
    std::fill(own + op.positions, own + padded, -INFINITY);
    Vec peaks = splat(-INFINITY);
    for (int64_t at = 0; at < padded; at += kLanes) peaks = hn::Max(peaks, load(own + at));
    peaks = hn::MaxOfLanes(Tag(), peaks);
    Vec total = splat(0);
    for (int64_t at = 0; at < padded; at += kLanes) {
      const Vec share = bounded_exp(load(own + at) - peaks);
      store(share, own + at);
      total = total + share;
    }
    result.peaks[head] = hn::GetLane(peaks);
    result.totals[head] = sum_of(total);
  }
  std::fill_n(result.sums, op.heads * op.depth, 0.0F);
  int64_t at = 0;
  for (; at + 4 <= op.positions; at += 4) add_values<Stored, 4>(op, scores, at, result.sums);
  for (; at < op.positions; ++at) add_values<Stored, 1>(op, scores, at, result.sums);
}

void attend(const Attending& op, float* scores, Attended result) {
  op.element == Element::f16 ? attend_to<F16>(op, scores, result) : attend_to<float>(op, scores, result);
}

}  // namespace
}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(matvec)
SLUICE_DISPATCH(attend)
#endif
