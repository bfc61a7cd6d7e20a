#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/elements-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

/// Loads and stores one vector of channels, or all of them where there are fewer than that.
template <class T, bool kPart>
class Channels {
 public:
  HWY_INLINE explicit Channels(const Depthwise& op)
      : low_(splat(op.clamp.low)),
        high_(splat(op.clamp.high)),
        padding_(splat(op.padding)),
        slope_(op.clamp.slope),
        steps_(op.clamp.slope != 1 ? 2
               : op.clamp.clips()  ? 1
                                   : 0),
        part_(op.panels.columns) {
    asm("" : "+r"(steps_));  // else the compiler compares the floats again for every result
  }

  /// What each sum starts from. For bytes, that makes up for the padding's value, which `get` takes off.
  [[nodiscard]] HWY_INLINE Vec start(const Depthwise& op, int64_t vector) const {
    if (sizeof(T) == 4) return kPart ? load_part(op.bias, part_) : load(op.bias + op.panels.column(vector));
    const int64_t taps = op.taps_y * op.taps_x;
    Vec sum = splat(0);
    for (int64_t tap = 0; sizeof(T) == 1 && tap < taps; ++tap)
      sum = hn::MulAdd(load(op.weights + (vector * taps + tap) * kLanes), padding_, sum);
    return sum;
  }

  [[nodiscard]] HWY_INLINE Vec get(const T* from) const {
    const Vec value = kPart ? load_part(from, part_) : load(from);
    return sizeof(T) == 1 ? value - padding_ : value;
  }

  HWY_INLINE void put(Vec sum, float* to) const {
    if (sizeof(T) == 4 && HWY_LIKELY(steps_ != 0)) {
      if (HWY_UNLIKELY(steps_ == 2)) sum = leak(sum, splat(slope_));
      sum = clamp(sum, low_, high_);
    }
    kPart ? store_part(sum, to, part_) : store(sum, to);
  }

 private:
  Vec low_;
  Vec high_;
  Vec padding_;
  float slope_;
  int steps_;  // none, the clip, or both
  int64_t part_;
};

/// Walks along kRows rows with one vector of channels and its weights in registers. Each input is loaded
/// once, and added to every output that is still open. A dilated row is several rows dealt together.
template <class T, bool kPart, int kTaps, int kStride, int kRows>
HWY_NOINLINE void slide(const Depthwise& op, const void* const* in, void* const* out) {
  constexpr int kLines = kTaps + kRows - 1;
  constexpr int kOpen = (kTaps + kStride - 1) / kStride;
  const Channels<T, kPart> channels(op);
  const int64_t dilation = op.dilation_x;
  const ptrdiff_t in_step = op.in_pixel * dilation;
  const ptrdiff_t out_step = op.out_pixel * dilation;
  T padding[kLanes];
  std::memset(padding, op.padding, sizeof padding);
  ptrdiff_t steps[kLines];
  SLUICE_UNROLL for (int line = 0; line < kLines; ++line) steps[line] = in[line] != nullptr ? in_step : 0;

  for (int64_t phase = 0; phase < HWY_MIN(dilation, op.out_width); ++phase) {
    // The columns of this phase, counted from its first tap, that lie inside the row.
    const int64_t left = phase - op.pad_x;
    const auto columns_before = [&](int64_t position) {
      return dilation == 1 ? HWY_MAX(position, 0) : (HWY_MAX(position, 0) + dilation - 1) / dilation;
    };
    const int64_t begin = columns_before(-left);
    const auto inside = static_cast<uint64_t>(columns_before(op.in_width - left) - begin);
    const int64_t outputs = columns_before(op.out_width - phase);

    for (int64_t vector = 0; vector < op.panels.vectors; ++vector) {
      const int64_t channel = op.panels.column(vector);
      const Vec bias = channels.start(op, vector);
      Vec weights[kTaps * kTaps];
      SLUICE_UNROLL for (int t = 0; t < kTaps * kTaps; ++t) {
        weights[t] = load(op.weights + (vector * kTaps * kTaps + t) * kLanes);
      }
      const T* lines[kLines];
      SLUICE_UNROLL for (int line = 0; line < kLines; ++line) {
        lines[line] = in[line] == nullptr ? padding
                                          : static_cast<const T*>(in[line]) +
                                                (left + begin * dilation) * op.in_pixel + channel;
      }
      float* rows[kRows];
      Vec sums[kRows][kOpen];
      SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
        rows[r] = static_cast<float*>(out[r]) + phase * op.out_pixel + channel;
        SLUICE_UNROLL for (int p = 0; p < kOpen; ++p) sums[r][p] = bias;
      }

      int64_t column = -begin;
      for (int64_t x = 1 - kOpen; x < outputs; ++x) {
        SLUICE_UNROLL for (int j = 0; j < kStride; ++j) {
          if (HWY_UNLIKELY(static_cast<uint64_t>(column++) >= inside)) continue;
          SLUICE_UNROLL for (int line = 0; line < kLines; ++line) {
            const Vec value = channels.get(lines[line]);
            lines[line] += steps[line];
            SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
              SLUICE_UNROLL for (int p = 0; p < kOpen; ++p) {
                const int y = line - r;
                const int t = j + p * kStride;
                if (y >= 0 && y < kTaps && t < kTaps)
                  sums[r][p] = hn::MulAdd(value, weights[y * kTaps + t], sums[r][p]);
              }
            }
          }
        }
        SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
          if (HWY_LIKELY(x >= 0)) {
            channels.put(sums[r][kOpen - 1], rows[r]);
            rows[r] += out_step;
          }
          SLUICE_UNROLL for (int p = kOpen - 1; p > 0; --p) sums[r][p] = sums[r][p - 1];
          sums[r][0] = bias;
        }
      }
    }
  }
}

/// Any window, a few pixels at a time so that their sums overlap.
template <class T, bool kPart>
HWY_NOINLINE void general(const Depthwise& op, const void* const* in, void* out) {
  constexpr int kPixels = 8;
  const Channels<T, kPart> channels(op);
  const ptrdiff_t apart = op.stride_x * op.in_pixel;
  for (int64_t vector = 0; vector < op.panels.vectors; ++vector) {
    const int64_t channel = op.panels.column(vector);
    const Vec start = channels.start(op, vector);
    for (int64_t x = 0; x < op.out_width; x += kPixels) {
      Vec sums[kPixels];
      SLUICE_UNROLL for (Vec& sum : sums) sum = start;
      const float* weights = op.weights + vector * op.taps_y * op.taps_x * kLanes;
      for (int64_t y = 0; y < op.taps_y; ++y, weights += op.taps_x * kLanes) {
        for (int64_t t = 0; in[y] != nullptr && t < op.taps_x; ++t) {
          const Vec weight = load(weights + t * kLanes);
          const int64_t column = x * op.stride_x - op.pad_x + t * op.dilation_x;
          const T* line = static_cast<const T*>(in[y]) + channel;
          const ptrdiff_t at = column * op.in_pixel;
          const bool inner = column >= 0 && column + (kPixels - 1) * op.stride_x < op.in_width;
          SLUICE_UNROLL for (int p = 0; p < kPixels; ++p) {
            if (inner || static_cast<uint64_t>(column + p * op.stride_x) < static_cast<uint64_t>(op.in_width))
              sums[p] = hn::MulAdd(channels.get(line + at + p * apart), weight, sums[p]);
          }
        }
      }
      SLUICE_UNROLL for (int p = 0; p < kPixels; ++p) {
        if (x + p < op.out_width)
          channels.put(sums[p], static_cast<float*>(out) + (x + p) * op.out_pixel + channel);
      }
    }
  }
}

template <class T, bool kPart>
void rows_of(const Depthwise& op, const void* const* in, std::span<void* const> out) {
  const int64_t taps = kLanes > 1 && op.taps_x == op.taps_y ? op.taps_x : 0;
  const int64_t stride = op.stride_x == 1 || op.dilation_x == 1 ? op.stride_x : 0;
  if constexpr (kLanes >= 8) {
    if (taps == 3 && stride == 1 && out.size() == 2) return slide<T, kPart, 3, 1, 2>(op, in, out.data());
  }
  for (size_t row = 0; row < out.size(); ++row) {
    void (*walk)(const Depthwise&, const void* const*, void* const*) = nullptr;
    if constexpr (kLanes > 1) {
      if (taps == 3 && stride == 1) walk = slide<T, kPart, 3, 1, 1>;
      if (taps == 3 && stride == 2) walk = slide<T, kPart, 3, 2, 1>;
    }
    if constexpr (kLanes > 1 && !kPart) {
      if (taps == 5 && stride == 1) walk = slide<T, kPart, 5, 1, 1>;
      if (taps == 5 && stride == 2) walk = slide<T, kPart, 5, 2, 1>;
    }
    walk != nullptr ? walk(op, in + row, &out[row]) : general<T, kPart>(op, in + row, out[row]);
  }
}

template <class T, bool kIsOffered>
void depthwise(const Depthwise& op, const void* const* in, std::span<void* const> out) {
  if constexpr (kIsOffered) {
    op.panels.columns < kLanes ? rows_of<T, true>(op, in, out) : rows_of<T, false>(op, in, out);
  } else {
    HWY_ABORT("this instruction set has no such microkernel");
  }
}

constexpr bool kMultipliesBytes = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON;
constexpr DepthwiseFunction& f32_depthwise = depthwise<float, true>;
constexpr DepthwiseFunction& bf16_f32_depthwise = depthwise<Bf16, HWY_TARGET == HWY_AVX3>;
constexpr DepthwiseFunction& f16_f32_depthwise = depthwise<F16, HWY_TARGET == HWY_NEON>;
constexpr DepthwiseFunction& u8_f32_depthwise = depthwise<uint8_t, kMultipliesBytes>;

}  // namespace
}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(f32_depthwise)
SLUICE_DISPATCH(bf16_f32_depthwise)
SLUICE_DISPATCH(f16_f32_depthwise)
SLUICE_DISPATCH(u8_f32_depthwise)
#endif
