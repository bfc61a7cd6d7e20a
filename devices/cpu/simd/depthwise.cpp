#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

/// kPixels neighbouring outputs, one vector of channels at a time: each input is loaded once a row and
/// meets every tap that covers it. With kEdge, inputs may lie in the padding and only `count` outputs exist.
template <int kTaps, int kStride, int kPixels, bool kEdge>
HWY_NOINLINE void block(const DepthwiseRow& row, int64_t x, int64_t count) {
  constexpr int kInputs = (kPixels - 1) * kStride + kTaps;
  const int64_t left = x * kStride - row.pad_x;
  const ptrdiff_t in_pixel = row.in_pixel;
  const ptrdiff_t out_pixel = row.out_pixel;
  uint32_t inside = 0;
  if constexpr (kEdge) {
    for (int i = 0; i < kInputs; ++i) inside |= uint32_t{left + i >= 0 && left + i < row.in_width} << i;
  }

  const Panels panels = row.panels;
  const bool clamps = row.clamp.active();
  for (int64_t vector = 0; vector < panels.vectors; ++vector) {
    const int64_t channel = HWY_MIN(vector * kLanes, panels.columns - kLanes);
    Vec sums[kPixels];
    SLUICE_UNROLL for (int p = 0; p < kPixels; ++p) sums[p] = load(row.bias + channel);

    const float* weights = row.weights + vector * row.weights_vector;
    for (int64_t y = 0; y < row.taps_y; ++y, weights += kTaps * kLanes) {
      Vec taps[kTaps];
      SLUICE_UNROLL for (int t = 0; t < kTaps; ++t) taps[t] = load(weights + t * kLanes);
      const float* line = row.in + y * row.in_tap_row + channel;
      ptrdiff_t at = left * in_pixel;
      SLUICE_UNROLL for (int i = 0; i < kInputs; ++i, at += in_pixel) {
        if (kEdge && (inside >> i & 1U) == 0) continue;
        const Vec value = load(line + at);
        SLUICE_UNROLL for (int t = 0; t < kTaps; ++t) {
          const int p = (i - t) / kStride;
          if (i >= t && (i - t) % kStride == 0 && p < kPixels) sums[p] = hn::MulAdd(value, taps[t], sums[p]);
        }
      }
    }

    if (clamps) {
      const Vec low = splat(row.clamp.low);
      const Vec high = splat(row.clamp.high);
      SLUICE_UNROLL for (int p = 0; p < kPixels; ++p) sums[p] = clamp(sums[p], low, high);
    }
    float* out = row.out + x * out_pixel + channel;
    SLUICE_UNROLL for (int p = 0; p < kPixels; ++p) {
      if (!kEdge || p < count) store(sums[p], out + p * out_pixel);
    }
  }
}

template <int kTaps, int kStride, int kPixels>
int64_t some_block(const DepthwiseRow& row, int64_t x, int64_t left_over) {
  const int64_t left = x * kStride - row.pad_x;
  const bool edge = left_over < kPixels || left < 0 || left + (kPixels - 1) * kStride + kTaps > row.in_width;
  (edge ? block<kTaps, kStride, kPixels, true> : block<kTaps, kStride, kPixels, false>)(row, x, left_over);
  return kPixels;
}

template <int kTaps, int kStride>
void blocks(const DepthwiseRow& row, Interval pixels) {
  for (int64_t x = pixels.begin; x < pixels.end;) {
    // Two block widths fit most rows with little waste.
    const int64_t rest = pixels.end - x;
    const bool narrow = rest <= 5 || rest == 9 || rest == 10;
    x += narrow ? some_block<kTaps, kStride, 5>(row, x, rest) : some_block<kTaps, kStride, 8>(row, x, rest);
  }
}

/// Any window, and fewer channels than a vector has.
void general(const DepthwiseRow& row, Interval pixels) {
  const int64_t part = HWY_MIN(row.panels.columns, kLanes);
  for (int64_t x = pixels.begin; x < pixels.end; ++x) {
    for (int64_t vector = 0; vector < row.panels.vectors; ++vector) {
      const int64_t channel = row.panels.column(vector);
      Vec sum = load_part(row.bias + channel, part);
      for (int64_t t = 0; t < row.taps_x; ++t) {
        const int64_t column = x * row.stride_x - row.pad_x + t * row.dilation_x;
        if (column < 0 || column >= row.in_width) continue;
        const float* weights = row.weights + vector * row.weights_vector + t * kLanes;
        for (int64_t y = 0; y < row.taps_y; ++y) {
          const float* in = row.in + y * row.in_tap_row + column * row.in_pixel + channel;
          sum = hn::MulAdd(part < kLanes ? load_part(in, part) : load(in),
                           load(weights + y * row.taps_x * kLanes), sum);
        }
      }
      sum = clamp(sum, splat(row.clamp.low), splat(row.clamp.high));
      float* out = row.out + x * row.out_pixel + channel;
      part < kLanes ? store_part(sum, out, part) : store(sum, out);
    }
  }
}

}  // namespace

void depthwise_row(const DepthwiseRow& row, Interval pixels) {
  if (kLanes > 1 && row.dilation_x == 1 && row.panels.columns >= kLanes && row.stride_x <= 2) {
    const bool skips = row.stride_x == 2;
    if (row.taps_x == 3) return skips ? blocks<3, 2>(row, pixels) : blocks<3, 1>(row, pixels);
    if (row.taps_x == 5) return skips ? blocks<5, 2>(row, pixels) : blocks<5, 1>(row, pixels);
  }
  general(row, pixels);
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::cpu::simd {

HWY_EXPORT(depthwise_row);

void depthwise(const DepthwiseRow& row, Interval pixels) { HWY_DYNAMIC_DISPATCH(depthwise_row)(row, pixels); }

}  // namespace sluice::cpu::simd
#endif
