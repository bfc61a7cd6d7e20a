#include "devices/cpu/simd/simd.hpp"
#include "devices/host/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/dot_depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/dot-inl.hpp"

// A depthwise convolution of bytes. The four products of one instruction are those of four lines of the image
// in one channel, so the lines are first dealt into words. The same words serve two rows of the result.

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

#if SLUICE_HAS_DOT
template <bool kPart>
HWY_INLINE hn::Vec<ByteTag> channels_at(const uint8_t* from, int64_t part) {
  if (!kPart) return hn::LoadU(ByteTag(), from);
#if HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(ByteTag(), part), ByteTag(), from);
#else
  uint8_t lanes[kLanes] = {};
  std::memcpy(lanes, from, part);
  return hn::LoadU(ByteTag(), lanes);
#endif
}

/// For each channel, a word with its byte of each line.
template <bool kPart>
HWY_INLINE Vec dealt(const uint8_t* const (&lines)[4], int64_t part) {
  const auto line = [&](int i) SLUICE_INLINE_LAMBDA { return channels_at<kPart>(lines[i], part); };
#if HWY_TARGET == HWY_AVX3
  __m512i all = _mm512_maskz_broadcast_i32x4(0xFFFF, line(0).raw);
  all = _mm512_mask_broadcast_i32x4(all, 0x00F0, line(1).raw);
  all = _mm512_mask_broadcast_i32x4(all, 0x0F00, line(2).raw);
  all = _mm512_mask_broadcast_i32x4(all, 0xF000, line(3).raw);
  // A transposition of 4 by 4 words, and then one of 4 by 4 bytes in each quarter.
  all = _mm512_maskz_permutexvar_epi32(
      0xFFFF, _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), all);
  return Vec{_mm512_castsi512_ps(
      _mm512_shuffle_epi8(all, _mm512_set4_epi32(0x0F0B0703, 0x0E0A0602, 0x0D090501, 0x0C080400)))};
#elif HWY_TARGET == HWY_AVX2
  const __m128i upper = _mm_unpacklo_epi8(line(0).raw, line(1).raw);
  const __m128i lower = _mm_unpacklo_epi8(line(2).raw, line(3).raw);
  return Vec{_mm256_castsi256_ps(
      _mm256_set_m128i(_mm_unpackhi_epi16(upper, lower), _mm_unpacklo_epi16(upper, lower)))};
#else
  const auto pairs = [&](int i) SLUICE_INLINE_LAMBDA {
    const uint8x8_t both = vzip1_u8(line(i).raw, line(i + 1).raw);
    return vreinterpretq_u16_u8(vcombine_u8(both, both));
  };
  return Vec(vreinterpretq_f32_u16(vzip1q_u16(pairs(0), pairs(2))));
#endif
}

/// Deals the lines from `first` on for one vector of channels: `columns` words, `groups` vectors apart.
template <bool kPart>
HWY_INLINE void deal_lines(const Depthwise& op, std::span<const void* const> in, size_t first,
                           int64_t channel, int64_t columns, int64_t groups, float* to) {
  const hn::Repartition<uint8_t, Tag> bytes;
  const Vec padding = hn::BitCast(Tag(), hn::Set(bytes, op.padding));
  HWY_ALIGN float padding_line[kLanes];
  store(padding, padding_line);
  const int64_t begin = std::clamp<int64_t>(op.pad_x, 0, columns);
  const int64_t end = std::clamp<int64_t>(op.pad_x + op.in_width, begin, columns);
  const uint8_t* lines[4];
  ptrdiff_t steps[4];
  SLUICE_UNROLL for (size_t i = 0; i < 4; ++i) {
    const void* line = first + i < in.size() && begin < end ? in[first + i] : nullptr;
    steps[i] = line != nullptr ? op.in_pixel : 0;
    lines[i] = line != nullptr
                   ? static_cast<const uint8_t*>(line) + (begin - op.pad_x) * op.in_pixel + channel
                   : reinterpret_cast<const uint8_t*>(padding_line);
  }
  const int64_t part = op.panels.columns;
  const ptrdiff_t apart = groups * kLanes;
  int64_t x = 0;
  for (; x < begin; ++x, to += apart) store(dot_operand(padding), to);
  for (; x < end; ++x, to += apart) {
    store(dot_operand(dealt<kPart>(lines, part)), to);
    SLUICE_UNROLL for (int i = 0; i < 4; ++i) lines[i] += steps[i];
  }
  for (; x < columns; ++x, to += apart) store(dot_operand(padding), to);
}

/// With kTaps of 0 the window is of any size, and its weights stay in memory.
template <bool kPart, int kRows, int kTaps, int kGroups>
HWY_NOINLINE void dot_rows(const Depthwise& op, const void* const* in, void* const* out) {
  const int64_t groups = kTaps != 0 ? kGroups : line_groups(op.taps_y);
  const int64_t taps = kTaps != 0 ? kTaps : op.taps_x;
  const int64_t depth = taps * groups;  // of one row
  const int64_t width = op.out_width;
  const int64_t columns = (width - 1) * op.stride_x + (taps - 1) * op.dilation_x + 1;
  float* const words = host::scratch(columns * groups * kLanes, host::ScratchUser::microkernel);
  const ptrdiff_t next_tap = op.dilation_x * groups * kLanes;
  const ptrdiff_t next_pixel = op.stride_x * groups * kLanes;
  const ptrdiff_t out_pixel = op.out_pixel;
  const std::span<const void* const> lines(in, op.taps_y + kRows - 1);

  for (int64_t vector = 0; vector < op.panels.vectors; ++vector) {
    const int64_t channel = op.panels.column(vector);
    for (int64_t group = 0; group < groups; ++group)
      deal_lines<kPart>(op, lines, 4 * group, channel, columns, groups, words + group * kLanes);

    const float* packed = op.weights + vector * (2 * depth + kDotLowersData) * kLanes;
    // The packing has summed the weights of both rows.
    const Vec start = kDotLowersData
                          ? hn::BitCast(Tag(), hn::ShiftRight<1>(hn::BitCast(WordTag(), load(packed))))
                          : splat(0);
    packed += kDotLowersData * kLanes;
    Vec weights[HWY_MAX(kRows * kTaps * kGroups, 1)];
    SLUICE_UNROLL for (int i = 0; i < kRows * kTaps * kGroups; ++i) weights[i] = load(packed + i * kLanes);
    float* rows[kRows];
    SLUICE_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = static_cast<float*>(out[r]) + channel;

    const float* window = words;
    for (int64_t x = 0; x < width; ++x, window += next_pixel) {
      Vec sums[kRows];
      SLUICE_UNROLL for (Vec& sum : sums) sum = start;
      const auto add = [&](int64_t tap, int64_t group) SLUICE_INLINE_LAMBDA {
        const Vec data = load(window + tap * next_tap + group * kLanes);
        SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
          const int64_t i = r * depth + tap * groups + group;
          sums[r] = dot(data, kTaps != 0 ? weights[i] : load(packed + i * kLanes), sums[r]);
        }
      };
      if constexpr (kTaps != 0) {
        SLUICE_UNROLL for (int i = 0; i < kTaps * kGroups; ++i) add(i / kGroups, i % kGroups);
      } else {
        for (int64_t tap = 0; tap < taps; ++tap) {
          for (int64_t group = 0; group < groups; ++group) add(tap, group);
        }
      }
      SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
        kPart ? store_part(sums[r], rows[r], op.panels.columns) : store(sums[r], rows[r]);
        rows[r] += out_pixel;
      }
    }
  }
}

template <bool kPart, int kRows>
void rows_of(const Depthwise& op, const void* const* in, void* const* out) {
  const int64_t groups = line_groups(op.taps_y);
  if (op.taps_x == 3 && groups == 1) return dot_rows<kPart, kRows, 3, 1>(op, in, out);
  if (!kPart && op.taps_x == 5 && groups == 2) return dot_rows<false, kRows, 5, 2>(op, in, out);
  dot_rows<kPart, kRows, 0, 0>(op, in, out);
}

void u8_i8_depthwise(const Depthwise& op, const void* const* in, std::span<void* const> out) {
  if (op.panels.columns < kLanes)
    return (out.size() == 2 ? rows_of<true, 2> : rows_of<true, 1>)(op, in, out.data());
  (out.size() == 2 ? rows_of<false, 2> : rows_of<false, 1>)(op, in, out.data());
}
#else
constexpr DepthwiseFunction& u8_i8_depthwise = absent;
#endif

}  // namespace
}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(u8_i8_depthwise)
#endif
