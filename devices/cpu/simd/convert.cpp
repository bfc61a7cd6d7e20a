#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/convert.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/block-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

/// Calls `visit(row, column, part)` for each vector; `part` is 0 but for rows shorter than a vector.
template <class Visit>
HWY_INLINE void each_vector(Extent extent, Visit visit) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    if (kLanes > 1 && extent.columns < kLanes) {
      visit(row, 0, extent.columns);
      continue;
    }
    for (int64_t i = 0; i < extent.columns - kLanes; i += kLanes) visit(row, i, 0);
    visit(row, extent.columns - kLanes, 0);
  }
}

template <class T>
HWY_INLINE Vec get(const T* from, int64_t part) {
  return part != 0 ? load_part(from, part) : load(from);
}

template <class T>
HWY_INLINE void put(Vec value, T* to, int64_t part) {
  part != 0 ? store_part(value, to, part) : store(value, to);
}

/// Calls `convert(value, scale, zero point)` on each vector.
template <class To, class From, class Convert>
HWY_INLINE void convert_rows(Quantisation how, Strided<To> out, Strided<const From> in, Extent extent,
                             Convert convert) {
  const Vec scale = splat(*how.scales);
  const Vec zero = splat(*how.zeros);
  each_vector(
      extent, [=](int64_t row, int64_t i, int64_t part) __attribute__((always_inline)) HWY_ATTR {
        const Vec x = get(in.data + row * in.row + i, part);
        put(how.varies ? convert(x, get(how.scales + i, part), get(how.zeros + i, part))
                       : convert(x, scale, zero),
            out.data + row * out.row + i, part);
      });
}

template <class T, int kRuns, class D>
HWY_INLINE void deal(D tag, T* to, const T* from, ptrdiff_t apart, int64_t count) {
  constexpr int64_t kCount = hn::MaxLanes(D());
  for (int64_t first = 0; first < count; first += kCount) {
    const int64_t i = HWY_MIN(first, count - kCount);
    const auto a = hn::LoadU(tag, from + i);
    const auto b = hn::LoadU(tag, from + apart + i);
    if constexpr (kRuns == 2) {
      hn::StoreInterleaved2(a, b, tag, to + 2 * i);
    } else {
      hn::StoreInterleaved3(a, b, hn::LoadU(tag, from + 2 * apart + i), tag, to + 3 * i);
    }
  }
}

template <class T, int kRuns>
void deal_rows(Strided<void> out, Strided<const void> in, Extent extent) {
  const hn::ScalableTag<T> wide;
  const hn::CappedTag<T, 16 / sizeof(T)> narrow;
  for (int64_t row = 0; row < extent.rows; ++row) {
    T* to = static_cast<T*>(out.data) + row * out.row;
    const T* from = static_cast<const T*>(in.data) + row * in.row;
    if (extent.columns >= static_cast<int64_t>(hn::MaxLanes(wide))) {
      deal<T, kRuns>(wide, to, from, in.column, extent.columns);
    } else if (extent.columns >= static_cast<int64_t>(hn::MaxLanes(narrow))) {
      deal<T, kRuns>(narrow, to, from, in.column, extent.columns);
    } else {
      for (int64_t i = 0; i < kRuns * extent.columns; ++i) to[i] = from[i % kRuns * in.column + i / kRuns];
    }
  }
}

/// In the widest vectors that a row fills. The last is moved back to end with the row.
template <int64_t kBytes>
void copy_rows_by(Strided<std::byte> out, Strided<const std::byte> in, Extent extent) {
  if constexpr (kBytes > 1) {
    if (extent.columns < kBytes) return copy_rows_by<kBytes / 2>(out, in, extent);
  }
  const hn::CappedTag<uint8_t, kBytes> bytes;
  const int64_t last = extent.columns - kBytes;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const auto* from = reinterpret_cast<const uint8_t*>(in.data + row * in.row);
    auto* to = reinterpret_cast<uint8_t*>(out.data + row * out.row);
    for (int64_t i = 0; i < last; i += kBytes) hn::StoreU(hn::LoadU(bytes, from + i), bytes, to + i);
    hn::StoreU(hn::LoadU(bytes, from + last), bytes, to + last);
  }
}

}  // namespace

void copy_rows(Strided<std::byte> out, Strided<const std::byte> in, Extent extent) {
  if (out.row == extent.columns && in.row == extent.columns) extent = {1, extent.rows * extent.columns};
  if (extent.columns > 0) copy_rows_by<hn::MaxLanes(hn::ScalableTag<uint8_t>())>(out, in, extent);
}

void transpose(Out out, In in, Extent extent) {
  const hn::CappedTag<float, 4> four;
  constexpr auto kSide = static_cast<int64_t>(hn::MaxLanes(decltype(four)()));
  if (kSide < 4 || extent.rows < 4 || extent.columns < 4) {
    for (int64_t r = 0; r < extent.rows; ++r) {
      for (int64_t c = 0; c < extent.columns; ++c) out.data[r * out.row + c] = in.data[c * in.row + r];
    }
    return;
  }
#if HWY_TARGET != HWY_SCALAR
  const hn::Repartition<uint64_t, decltype(four)> two;
  for (int64_t top = 0; top < extent.rows; top += 4) {
    const int64_t r = HWY_MIN(top, extent.rows - 4);
    for (int64_t left = 0; left < extent.columns; left += 4) {
      const int64_t c = HWY_MIN(left, extent.columns - 4);
      const auto line = [&](int i)
                            SLUICE_INLINE_LAMBDA { return hn::LoadU(four, in.data + (c + i) * in.row + r); };
      const auto put = [&](int i, auto a, auto b) SLUICE_INLINE_LAMBDA {
        float* to = out.data + (r + i) * out.row + c;
        hn::StoreU(hn::BitCast(four, hn::InterleaveLower(two, hn::BitCast(two, a), hn::BitCast(two, b))),
                   four, to);
        hn::StoreU(hn::BitCast(four, hn::InterleaveUpper(two, hn::BitCast(two, a), hn::BitCast(two, b))),
                   four, to + out.row);
      };
      const decltype(line(0)) lines[] = {line(0), line(1), line(2), line(3)};
      put(0, hn::InterleaveLower(four, lines[0], lines[1]), hn::InterleaveLower(four, lines[2], lines[3]));
      put(2, hn::InterleaveUpper(four, lines[0], lines[1]), hn::InterleaveUpper(four, lines[2], lines[3]));
    }
  }
#endif
}

void quantize(const Quantisation& how, Strided<uint8_t> out, In in, Extent extent) {
  convert_rows(how, out, in, extent, [](Vec x, Vec scale, Vec zero) HWY_ATTR {
    // In this order a NaN gives 0, and a tie goes to the even number before the zero point is added.
    const Vec steps = x / scale;
    const Vec raised = hn::IfThenElse(steps > hn::Neg(zero), steps, hn::Neg(zero));
    return hn::Min(raised, splat(255) - zero) + splat(kRounder) + zero;
  });
}

void dequantize(const Quantisation& how, Out out, Strided<const uint8_t> in, Extent extent) {
  convert_rows(how, out, in, extent, [](Vec x, Vec scale, Vec zero) HWY_ATTR { return (x - zero) * scale; });
}

void look_up(const uint8_t* table, Strided<uint8_t> out, Strided<const uint8_t> in, Extent extent) {
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vbmi")) {
    const hn::ScalableTag<uint8_t> bytes;
    for (int64_t row = 0; row < extent.rows; ++row) {
      for (int64_t i = 0; i < extent.columns; i += 64) {
        const auto lanes = hn::FirstN(bytes, HWY_MIN(extent.columns - i, 64));
        _mm512_mask_storeu_epi8(
            out.data + row * out.row + i, lanes.raw,
            looked_up(table, hn::MaskedLoad(lanes, bytes, in.data + row * in.row + i).raw));
      }
    }
    return;
  }
#endif
  for (int64_t row = 0; row < extent.rows; ++row) {
    const uint8_t* from = in.data + row * in.row;
    uint8_t* to = out.data + row * out.row;
#pragma GCC unroll 8
    for (int64_t i = 0; i < extent.columns; ++i) to[i] = table[from[i]];
  }
}

void interleave(int64_t runs, size_t bytes, Strided<void> out, Strided<const void> in, Extent extent) {
  if (bytes == 1) return (runs == 2 ? deal_rows<uint8_t, 2> : deal_rows<uint8_t, 3>)(out, in, extent);
  if (bytes == 2) return (runs == 2 ? deal_rows<uint16_t, 2> : deal_rows<uint16_t, 3>)(out, in, extent);
  (runs == 2 ? deal_rows<uint32_t, 2> : deal_rows<uint32_t, 3>)(out, in, extent);
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(quantize)
SLUICE_DISPATCH(dequantize)
SLUICE_DISPATCH(copy_rows)
SLUICE_DISPATCH(transpose)
SLUICE_DISPATCH(look_up)
SLUICE_DISPATCH(interleave)
#endif
