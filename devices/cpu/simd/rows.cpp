#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/block-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE float sum_of(Vec lanes) { return hn::GetLane(hn::SumOfLanes(Tag(), lanes)); }

/// The last, partial vector of a row, with `neutral` in the other lanes.
HWY_INLINE Vec load_rest(const float* from, int64_t count, float neutral) {
  return hn::IfThenElse(hn::FirstN(Tag(), count), load_part(from, count), splat(neutral));
}

/// The sum of (x - centre), or of its square.
template <bool kSquared>
HWY_INLINE float row_sum(const float* row, int64_t count, float centre) {
  Vec sums[4] = {splat(0), splat(0), splat(0), splat(0)};
  const auto add = [&](Vec& sum, Vec value) HWY_ATTR {
    const Vec x = value - splat(centre);
    sum = kSquared ? hn::MulAdd(x, x, sum) : sum + x;
  };
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    SLUICE_UNROLL for (int v = 0; v < 4; ++v) add(sums[v], load(row + i + v * kLanes));
  }
  for (; i < count; i += kLanes)
    add(sums[0], count - i >= kLanes ? load(row + i) : load_rest(row + i, count - i, centre));
  return sum_of((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/// The maximum of `sign * x`; NaN if any is.
HWY_INLINE float row_max(const float* row, int64_t count, float sign) {
  Vec best = splat(-INFINITY);
  auto unordered = hn::FirstN(Tag(), 0);
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    const auto at = [&](int v) SLUICE_INLINE_LAMBDA { return splat(sign) * load(row + i + v * kLanes); };
    const Vec first = max_or_nan(at(0), at(1));
    const Vec second = max_or_nan(at(2), at(3));
    best = hn::Max(best, hn::Max(first, second));
    unordered = hn::Or(unordered, hn::Or(hn::IsNaN(first), hn::IsNaN(second)));
  }
  for (; i < count; i += kLanes) {
    const Vec x = splat(sign) * (count - i >= kLanes ? load(row + i) : load_rest(row + i, count - i, row[0]));
    best = hn::Max(best, x);
    unordered = hn::Or(unordered, hn::IsNaN(x));
  }
  return hn::AllFalse(Tag(), unordered) ? hn::GetLane(hn::MaxOfLanes(Tag(), best)) : NAN;
}

/// (x - shift) * scale
HWY_INLINE void shift_and_scale(const float* from, float* to, int64_t count, float shift, float scale) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store((load(from + i) - splat(shift)) * splat(scale), to + i);
  if (i < count)
    store_part((load_part(from + i, count - i) - splat(shift)) * splat(scale), to + i, count - i);
}

constexpr int64_t kShortRow = kLanes > 1 ? HWY_MAX(kLanes + kLanes / 2, 8) : 0;

/// Short rows lie one to a lane instead.
void short_softmax(Out out, In in, Extent extent) {
  constexpr int64_t kWidth = 2 * kLanes;
  HWY_ALIGN float columns[kShortRow + 1][kWidth] = {};
  for (int64_t first = 0; first < extent.rows; first += kWidth) {
    const int64_t rows = HWY_MIN(kWidth, extent.rows - first);
    transpose({columns[0], kWidth}, {in.data + first * in.row, in.row}, {extent.columns, rows});
    for (int64_t at = 0; at < rows; at += kLanes) {
      Vec top = load(columns[0] + at);
      for (int64_t c = 1; c < extent.columns; ++c) top = hn::Max(top, load(columns[c] + at));
      Vec sum = splat(0);
      for (int64_t c = 0; c < extent.columns; ++c) {
        const Vec power = bounded_exp(load(columns[c] + at) - top);
        store(power, columns[c] + at);
        sum = sum + power;
      }
      const Vec share = splat(1) / sum;
      for (int64_t c = 0; c < extent.columns; ++c) store(load(columns[c] + at) * share, columns[c] + at);
    }
    transpose({out.data + first * out.row, out.row}, {columns[0], kWidth}, {rows, extent.columns});
  }
}

/// A row's maximum, passing over any NaN, which the exponentials then spread by themselves.
HWY_INLINE float quick_max(const float* row, int64_t count) {
  Vec best[4] = {splat(-INFINITY), splat(-INFINITY), splat(-INFINITY), splat(-INFINITY)};
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    SLUICE_UNROLL for (int v = 0; v < 4; ++v) best[v] = hn::Max(best[v], load(row + i + v * kLanes));
  }
  for (; i < count; i += kLanes)
    best[0] =
        hn::Max(best[0], count - i >= kLanes ? load(row + i) : load_rest(row + i, count - i, -INFINITY));
  return hn::GetLane(hn::MaxOfLanes(Tag(), hn::Max(hn::Max(best[0], best[1]), hn::Max(best[2], best[3]))));
}

/// exp(factor * x) for x <= 0, to as many digits as T holds.
template <class T>
HWY_INLINE Vec power_of(Vec x, float factor) {
#if HWY_TARGET == HWY_AVX3
  const Vec exponent = x * splat(factor * kLog2E);
  return sizeof(T) == 4 ? fine_exp2(exponent) : coarse_exp2(exponent);
#else
  return bounded_exp(x * splat(factor));
#endif
}

template <class T>
void exponentials_as(float factor, Strided<void> out, In in, Extent extent, float* reciprocals) {
  using Four = Block<4, 4>;
  constexpr int64_t kTogether = Four::kSlots * kLanes;
  const int64_t count = extent.columns;
  reciprocals[0] = quick_max(in.data, count);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = in.data + row * in.row;
    // A row ahead, so that nothing waits for it.
    if (row + 1 < extent.rows) reciprocals[row + 1] = quick_max(from + in.row, count);
    T* to = static_cast<T*>(out.data) + row * out.row;
    const Vec top = splat(reciprocals[row]);
    Vec sums[2] = {splat(0), splat(0)};
    int64_t i = 0;
    for (; i + kTogether <= count; i += kTogether) {
      Four powers{};
      powers.each([&](Vec& power, int r, int v) SLUICE_INLINE_LAMBDA {
        power = power_of<T>(load(from + i + (4 * r + v) * kLanes) - top, factor);
        sums[v % 2] = sums[v % 2] + power;
      });
      constexpr PanelColumns kAll{0, 3 * kLanes, 0};
      void* parts[Four::kRows];
      SLUICE_UNROLL for (int r = 0; r < Four::kRows; ++r) parts[r] = to + i + 4 * r * kLanes;
      sizeof(T) == 4 ? powers.store_floats(kAll, parts) : powers.store_narrowed(Element::bf16, kAll, parts);
    }
    for (; i < count; i += kLanes) {
      const int64_t lanes = HWY_MIN(kLanes, count - i);
      const Vec power = power_of<T>(load_rest(from + i, lanes, -INFINITY) - top, factor);
      sums[0] = sums[0] + power;
      if constexpr (sizeof(T) == 4) {
        store_part(power, to + i, lanes);
      } else {
        store_halves(to_bf16(power), to + i, lanes);
      }
    }
    reciprocals[row] = 1 / sum_of(sums[0] + sums[1]);
  }
}

/// The taps of one position.
struct Blend {
  const int32_t* sources;
  const float* weights;
  int64_t count;
  ptrdiff_t stride;
};

/// kVectors vectors of one row of a Mix; the last has `part` lanes if that is not 0.
template <bool kMaximum, int kVectors, class T>
HWY_INLINE void mix_vectors(const Blend& blend, const T* in, T* out, int64_t part) {
  Vec values[kVectors];
  SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) values[v] = splat(kMaximum ? -INFINITY : 0);
  for (int64_t tap = 0; tap < blend.count; ++tap) {
    const T* from = in + blend.sources[tap] * blend.stride;
    const Vec weight = splat(blend.weights[tap]);
    SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec x = part != 0 ? load_part(from, part) : load(from + v * kLanes);
      values[v] = kMaximum ? max_or_nan(values[v], x) : hn::MulAdd(x, weight, values[v]);
    }
  }
  if (part != 0) return store_part(values[0], out, part);
  SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) store(values[v], out + v * kLanes);
}

/// A row of at least one vector, from so few taps that they stay in registers.
template <bool kMaximum, int kTaps, class T>
HWY_INLINE void mix_few(const Blend& blend, const T* in, T* out, int64_t columns) {
  const T* from[kTaps];
  Vec weights[kTaps];
  SLUICE_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
    from[tap] = in + blend.sources[tap] * blend.stride;
    weights[tap] = splat(blend.weights[tap]);
  }
  for (int64_t i = 0; i < columns; i += kLanes) {
    const int64_t at = HWY_MIN(i, columns - kLanes);
    Vec value = kMaximum ? load(from[0] + at) : load(from[0] + at) * weights[0];
    SLUICE_UNROLL for (int tap = 1; tap < kTaps; ++tap) {
      const Vec x = load(from[tap] + at);
      value = kMaximum ? max_or_nan(value, x) : hn::MulAdd(x, weights[tap], value);
    }
    store(value, out + at);
  }
}

template <bool kMaximum, class T>
HWY_INLINE void mix_row(const Blend& blend, const T* from, T* to, int64_t columns) {
  if (columns < kLanes) return mix_vectors<kMaximum, 1>(blend, from, to, columns);
  if (blend.count == 2) return mix_few<kMaximum, 2>(blend, from, to, columns);
  if (blend.count == 1) return mix_few<kMaximum, 1>(blend, from, to, columns);
  if (blend.count == 3) return mix_few<kMaximum, 3>(blend, from, to, columns);
  int64_t i = 0;
  for (; i + 4 * kLanes <= columns; i += 4 * kLanes) mix_vectors<kMaximum, 4>(blend, from + i, to + i, 0);
  for (; i < columns; i += kLanes) {
    const int64_t at = HWY_MIN(i, columns - kLanes);
    mix_vectors<kMaximum, 1>(blend, from + at, to + at, 0);
  }
}

/// Of at least one vector of `tag`.
template <class D>
HWY_INLINE void largest_bytes(D tag, const Blend& blend, const uint8_t* from, uint8_t* to, int64_t columns) {
  constexpr int64_t kBytes = hn::MaxLanes(D());
  for (int64_t i = 0; i < columns; i += kBytes) {
    const int64_t at = HWY_MIN(i, columns - kBytes);
    auto value = hn::Zero(tag);
    for (int64_t tap = 0; tap < blend.count; ++tap)
      value = hn::Max(value, hn::LoadU(tag, from + blend.sources[tap] * blend.stride + at));
    hn::StoreU(value, tag, to + at);
  }
}

template <bool kMaximum>
HWY_INLINE void mix_row(const Blend& blend, const uint8_t* from, uint8_t* to, int64_t columns) {
  if (columns >= 4 * kLanes) return largest_bytes(hn::ScalableTag<uint8_t>(), blend, from, to, columns);
  if (columns >= 16) return largest_bytes(hn::CappedTag<uint8_t, 16>(), blend, from, to, columns);
  largest_bytes(hn::CappedTag<uint8_t, 1>(), blend, from, to, columns);
}

template <bool kMaximum, class T>
void mix_all(Mix mix, Strided<void> out, Strided<const void> in, Extent extent) {
  // Copies, since the compiler must assume that a vector store changes anything behind a pointer.
  const int32_t* starts = mix.taps->starts.data() + mix.first;
  const int32_t* sources = mix.taps->sources.data();
  const float* weights = mix.taps->weights.data();
  const ptrdiff_t advance = mix.advance;
  const ptrdiff_t stride = mix.tap_stride;
  const ptrdiff_t in_row = in.row;
  const ptrdiff_t out_row = out.row;
  const T* from = static_cast<const T*>(in.data);
  T* to = static_cast<T*>(out.data);
  for (int64_t row = 0; row < extent.rows; ++row, starts += advance, from += in_row, to += out_row)
    mix_row<kMaximum>({sources + starts[0], weights + starts[0], starts[1] - starts[0], stride}, from, to,
                      extent.columns);
}

}  // namespace

void softmax(bool logarithm, Out out, In in, Extent extent) {
  const int64_t count = extent.columns;
  if (count <= kShortRow && !logarithm) return short_softmax(out, in, extent);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = in.data + row * in.row;
    float* to = out.data + row * out.row;
    const float top = row_max(from, count, 1);
    Vec sums = splat(0);
    for (int64_t i = 0; i < count; i += kLanes) {
      const bool whole = count - i >= kLanes;
      const Vec power =
          bounded_exp((whole ? load(from + i) : load_rest(from + i, count - i, -INFINITY)) - splat(top));
      whole ? store(power, to + i) : store_part(power, to + i, count - i);
      sums = sums + power;
    }
    if (logarithm) {
      shift_and_scale(from, to, count, top, 1);
      shift_and_scale(to, to, count, std::log(sum_of(sums)), 1);
    } else {
      shift_and_scale(to, to, count, 0, 1 / sum_of(sums));
    }
  }
}

void exponentials(float factor, Element element, Strided<void> out, In in, Extent extent,
                  float* reciprocals) {
  (element == Element::f32 ? exponentials_as<float> : exponentials_as<Bf16>)(factor, out, in, extent,
                                                                             reciprocals);
}

void normalize(float epsilon, Out out, In in, Extent extent) {
  const auto count = static_cast<float>(extent.columns);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = in.data + row * in.row;
    const float mean = row_sum<false>(from, extent.columns, 0) / count;
    const float variance = row_sum<true>(from, extent.columns, mean) / count;
    shift_and_scale(from, out.data + row * out.row, extent.columns, mean, 1 / std::sqrt(variance + epsilon));
  }
}

void reduce(ops::ReduceKind kind, Out out, In in, Extent extent) {
  using enum ops::ReduceKind;
  const float sign = kind == min ? -1 : 1;
  const float divisor = kind == mean ? static_cast<float>(extent.columns) : 1;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = in.data + row * in.row;
    out.data[row * out.row] = kind == max || kind == min ? sign * row_max(from, extent.columns, sign)
                                                         : row_sum<false>(from, extent.columns, 0) / divisor;
  }
}

void mix_rows(const Mix& mix, Element element, Strided<void> out, Strided<const void> in, Extent extent) {
  if (element == Element::u8) return mix_all<true, uint8_t>(mix, out, in, extent);
  if (element == Element::bf16) return mix_all<true, Bf16>(mix, out, in, extent);
  if (element == Element::f16) return mix_all<true, F16>(mix, out, in, extent);
  mix.maximum ? mix_all<true, float>(mix, out, in, extent) : mix_all<false, float>(mix, out, in, extent);
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(softmax)
SLUICE_DISPATCH(normalize)
SLUICE_DISPATCH(reduce)
SLUICE_DISPATCH(exponentials)
SLUICE_DISPATCH(mix_rows)
#endif
