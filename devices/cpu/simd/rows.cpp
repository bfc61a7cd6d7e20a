#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/vector-inl.hpp"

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
  Vec sum = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec x =
        (count - i >= kLanes ? load(row + i) : load_rest(row + i, count - i, centre)) - splat(centre);
    sum = kSquared ? hn::MulAdd(x, x, sum) : sum + x;
  }
  return sum_of(sum);
}

/// The maximum of `sign * x`; NaN if any is.
HWY_INLINE float row_max(const float* row, int64_t count, float sign) {
  Vec best = splat(-INFINITY);
  auto unordered = hn::FirstN(Tag(), 0);
  for (int64_t i = 0; i < count; i += kLanes) {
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

/// Rows shorter than a vector lie one to a lane instead.
void short_softmax(Out out, In in, Extent extent) {
  HWY_ALIGN float columns[kLanes][kLanes] = {};
  for (int64_t first = 0; first < extent.rows; first += kLanes) {
    const int64_t rows = HWY_MIN(kLanes, extent.rows - first);
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < extent.columns; ++c) columns[c][r] = in.data[(first + r) * in.row + c];
    }
    Vec top = load(columns[0]);
    for (int64_t c = 1; c < extent.columns; ++c) top = hn::Max(top, load(columns[c]));
    Vec sum = splat(0);
    for (int64_t c = 0; c < extent.columns; ++c) {
      const Vec power = bounded_exp(load(columns[c]) - top);
      store(power, columns[c]);
      sum = sum + power;
    }
    for (int64_t c = 0; c < extent.columns; ++c) store(load(columns[c]) / sum, columns[c]);
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < extent.columns; ++c) out.data[(first + r) * out.row + c] = columns[c][r];
    }
  }
}

/// kVectors vectors of one row of a Mix; the last has `part` lanes if that is not 0.
template <bool kMaximum, int kVectors>
HWY_INLINE void mix_vectors(const Mix& mix, int64_t position, const float* in, float* out, int64_t part) {
  const Taps& taps = *mix.taps;
  Vec values[kVectors];
  SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) values[v] = splat(kMaximum ? -INFINITY : 0);
  for (int32_t tap = taps.starts[position]; tap < taps.starts[position + 1]; ++tap) {
    const float* from = in + taps.sources[tap] * mix.tap_stride;
    const Vec weight = splat(taps.weights[tap]);
    SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec x = part != 0 ? load_part(from, part) : load(from + v * kLanes);
      values[v] = kMaximum ? max_or_nan(x, values[v]) : hn::MulAdd(x, weight, values[v]);
    }
  }
  if (part != 0) return store_part(values[0], out, part);
  SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) store(values[v], out + v * kLanes);
}

template <bool kMaximum>
void mix_all(const Mix& mix, Out out, In in, Extent extent) {
  const int64_t columns = extent.columns;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const int64_t position = mix.first + row * mix.advance;
    const float* from = in.data + row * in.row;
    float* to = out.data + row * out.row;
    if (columns < kLanes) {
      mix_vectors<kMaximum, 1>(mix, position, from, to, columns);
      continue;
    }
    int64_t i = 0;
    for (; i + 4 * kLanes <= columns; i += 4 * kLanes)
      mix_vectors<kMaximum, 4>(mix, position, from + i, to + i, 0);
    for (; i < columns; i += kLanes) {
      const int64_t at = HWY_MIN(i, columns - kLanes);
      mix_vectors<kMaximum, 1>(mix, position, from + at, to + at, 0);
    }
  }
}

}  // namespace

void softmax_rows(bool logarithm, Out out, In in, Extent extent) {
  const int64_t count = extent.columns;
  if (count < kLanes && !logarithm) return short_softmax(out, in, extent);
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

void normalize_rows(float epsilon, Out out, In in, Extent extent) {
  const auto count = static_cast<float>(extent.columns);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = in.data + row * in.row;
    const float mean = row_sum<false>(from, extent.columns, 0) / count;
    const float variance = row_sum<true>(from, extent.columns, mean) / count;
    shift_and_scale(from, out.data + row * out.row, extent.columns, mean, 1 / std::sqrt(variance + epsilon));
  }
}

void reduce_rows(ops::ReduceKind kind, Out out, In in, Extent extent) {
  using enum ops::ReduceKind;
  const float sign = kind == min ? -1 : 1;
  const float divisor = kind == mean ? static_cast<float>(extent.columns) : 1;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = in.data + row * in.row;
    out.data[row * out.row] = kind == max || kind == min ? sign * row_max(from, extent.columns, sign)
                                                         : row_sum<false>(from, extent.columns, 0) / divisor;
  }
}

void mix_rows(const Mix& mix, Out out, In in, Extent extent) {
  mix.maximum ? mix_all<true>(mix, out, in, extent) : mix_all<false>(mix, out, in, extent);
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::cpu::simd {

HWY_EXPORT(softmax_rows);
HWY_EXPORT(normalize_rows);
HWY_EXPORT(reduce_rows);
HWY_EXPORT(mix_rows);

void softmax(bool logarithm, Out out, In in, Extent extent) {
  HWY_DYNAMIC_DISPATCH(softmax_rows)(logarithm, out, in, extent);
}
void normalize(float epsilon, Out out, In in, Extent extent) {
  HWY_DYNAMIC_DISPATCH(normalize_rows)(epsilon, out, in, extent);
}
void reduce(ops::ReduceKind kind, Out out, In in, Extent extent) {
  HWY_DYNAMIC_DISPATCH(reduce_rows)(kind, out, in, extent);
}
void mix(const Mix& mix, Out out, In in, Extent extent) {
  HWY_DYNAMIC_DISPATCH(mix_rows)(mix, out, in, extent);
}

}  // namespace sluice::cpu::simd
#endif
