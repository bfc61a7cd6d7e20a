#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

// The transforms along one axis, for the points 0, 1, -1, infinity, and with size 4 also 2 and -2.

template <int kSize>
HWY_INLINE void spread(Vec* d) {
  if constexpr (kSize == 2) {
    const Vec d1 = d[1];
    const Vec d2 = d[2];
    d[0] = d[0] - d2;
    d[1] = d1 + d2;
    d[2] = d2 - d1;
    d[3] = d1 - d[3];
  } else {
    const Vec d1 = d[1];
    const Vec d2 = d[2];
    const Vec d3 = d[3];
    const Vec d4 = d[4];
    const Vec even = hn::NegMulAdd(splat(4), d2, d4);
    const Vec odd = hn::NegMulAdd(splat(4), d1, d3);
    d[0] = hn::MulAdd(splat(4), d[0], even - d2);
    d[1] = even + odd;
    d[2] = even - odd;
    d[3] = hn::MulAdd(splat(2), d3 - d1, d4 - d2);
    d[4] = hn::NegMulAdd(splat(2), d3 - d1, d4 - d2);
    d[5] = hn::NegMulAdd(splat(4), d3, d[5] - odd);
  }
}

/// Leaves its kSize results in the first places.
template <int kSize>
HWY_INLINE void collect(Vec* m) {
  const Vec sum = m[1] + m[2];
  const Vec difference = m[1] - m[2];
  if constexpr (kSize == 2) {
    m[0] = m[0] + sum;
    m[1] = difference - m[3];
  } else {
    const Vec far_sum = m[3] + m[4];
    const Vec far_difference = m[3] - m[4];
    m[0] = m[0] + sum + far_sum;
    m[1] = hn::MulAdd(splat(2), far_difference, difference);
    m[2] = hn::MulAdd(splat(4), far_sum, sum);
    m[3] = hn::MulAdd(splat(8), far_difference, difference) + m[5];
  }
}

template <int kSize, bool kWhole>
HWY_NOINLINE void transform_input(WinogradTile tile, int64_t channels, const float* corner, float* to) {
  constexpr int kSide = kSize + 2;
  for (int64_t first = 0; first < channels; first += kLanes) {
    const int64_t channel = HWY_MIN(first, channels - kLanes);
    Vec d[kSide * kSide];
    for (int y = 0; y < kSide; ++y) {
      SLUICE_UNROLL for (int x = 0; x < kSide; ++x) {
        const bool inside =
            kWhole || (y >= tile.y.begin && y < tile.y.end && x >= tile.x.begin && x < tile.x.end);
        d[y * kSide + x] =
            inside ? load(corner + (y - tile.y.begin) * tile.row + (x - tile.x.begin) * tile.pixel + channel)
                   : splat(0);
      }
      spread<kSize>(d + y * kSide);
    }
    for (int x = 0; x < kSide; ++x) {
      Vec column[kSide];
      SLUICE_UNROLL for (int y = 0; y < kSide; ++y) column[y] = d[y * kSide + x];
      spread<kSize>(column);
      SLUICE_UNROLL for (int y = 0; y < kSide; ++y)
          store(column[y], to + (y * kSide + x) * tile.step + channel);
    }
  }
}

template <int kSize>
HWY_NOINLINE void transform_output(WinogradTile tile, const Gemm& gemm, int64_t panel, const float* from,
                                   float* corner) {
  constexpr int kSide = kSize + 2;
  const Clamp activation = gemm.clamp;
  const int64_t end = gemm.panels.first_vector(panel + 1);
  for (int64_t vector = gemm.panels.first_vector(panel); vector < end; ++vector, from += kLanes) {
    const int64_t channel = gemm.panels.column(vector);
    const Vec bias = load(gemm.bias + channel);
    Vec m[kSize * kSide];
    for (int x = 0; x < kSide; ++x) {
      Vec column[kSide];
      SLUICE_UNROLL for (int y = 0; y < kSide; ++y) column[y] = load(from + (y * kSide + x) * tile.step);
      collect<kSize>(column);
      SLUICE_UNROLL for (int y = 0; y < kSize; ++y) m[y * kSide + x] = column[y];
    }
    for (int y = 0; y < tile.y.end; ++y) {
      Vec row[kSide];
      SLUICE_UNROLL for (int x = 0; x < kSide; ++x) row[x] = m[y * kSide + x];
      collect<kSize>(row);
      SLUICE_UNROLL for (int x = 0; x < kSize; ++x) {
        const Vec sum = activation.slope != 1 ? leak(row[x] + bias, splat(activation.slope)) : row[x] + bias;
        if (x < tile.x.end)
          store(clamp(sum, splat(activation.low), splat(activation.high)),
                corner + y * tile.row + x * tile.pixel + channel);
      }
    }
  }
}

}  // namespace

void winograd_input(const WinogradTile& tile, int64_t channels, const float* corner, float* to) {
  const Interval all{0, tile.size + 2};
  const bool whole = tile.y == all && tile.x == all;
  if (tile.size == 2)
    return (whole ? transform_input<2, true> : transform_input<2, false>)(tile, channels, corner, to);
  (whole ? transform_input<4, true> : transform_input<4, false>)(tile, channels, corner, to);
}

void winograd_output(const WinogradTile& tile, const Gemm& gemm, int64_t panel, const float* from,
                     float* corner) {
  (tile.size == 2 ? transform_output<2> : transform_output<4>)(tile, gemm, panel, from, corner);
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(winograd_input)
SLUICE_DISPATCH(winograd_output)
#endif
