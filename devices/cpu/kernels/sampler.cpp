// The bilinear and nearest filters work along the frame's stored rows whatever its orientation, so reads are
// always sequential. For each line of the result, two stored rows are blended into 15-bit integers; one
// 32-bit gather or shuffle then fetches both neighbours of a pixel.

#include "devices/cpu/kernels/sampler.hpp"

#include <algorithm>
#include <cmath>

#include "devices/cpu/kernels/warp_sampler.hpp"
#include "devices/cpu/kernels/wide_sampler.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/kernels/sampler.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>

#include "devices/cpu/kernels/sampler-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::HWY_NAMESPACE {
namespace {

constexpr int kBits = 15;
// A strip's limits keep its tables on the stack and in the first-level cache.
constexpr int kMaxPixels = 512;
constexpr int kMaxSamples = 2048;
// The samples that shuffles can reach, and the pixels that are picked from them at once: four registers of
// AVX-512 for a vector, or two of 128 bits for half a vector of AVX2.
constexpr int kWindow = HWY_TARGET == HWY_AVX3 ? 128 : 16;
constexpr int kWindowPixels = HWY_TARGET == HWY_AVX3 ? kMaxLanes : 4;

using Words = hn::CappedTag<int16_t, 2 * kMaxLanes>;

/// What one component needs to fill a strip: a run of the result's pixels along the stored x axis.
struct Strip {
  int first_sample = 0;
  int samples = 0;
  alignas(64) std::array<int32_t, kMaxPixels> offsets;  ///< of each pixel's first tap in `line`, in bytes
  alignas(64) std::array<float, kMaxPixels> weights;
  alignas(64) std::array<int16_t, kMaxSamples + kWindow> line;
  /// If set, each group of pixels lies within a window of `line`, and `offsets` holds both taps' places in
  /// that.
  bool windowed = false;
  std::array<int32_t, kMaxPixels / kWindowPixels> windows;
};

/// Shuffles within a few registers are several times as fast as a gather. Pixels past `count` read anywhere.
void plan_windows(Strip& strip, int count) {
  strip.windowed = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;
  strip.windows.fill(0);
  for (int i = 0; strip.windowed && i < count; i += kWindowPixels) {
    const int ends[] = {strip.offsets[i] / 2, strip.offsets[std::min(i + kWindowPixels, count) - 1] / 2};
    strip.windows[i / kWindowPixels] = std::min(ends[0], ends[1]);
    strip.windowed = std::abs(ends[0] - ends[1]) + 1 < kWindow;
  }
  for (int i = 0; strip.windowed && i < count; ++i) {
    const int place = strip.offsets[i] / 2 - strip.windows[i / kWindowPixels];
    // AVX-512 picks words, and AVX2 bytes.
    strip.offsets[i] = HWY_TARGET == HWY_AVX3 ? place | (place + 1) << 16 : place * 0x02020202 + 0x03020100;
  }
}

/// Two rows of a component, from a strip's first sample, and the share of the second in 1/32768.
struct RowPair {
  const uint8_t* upper;
  const uint8_t* lower;
  int16_t weight;
};

#if HWY_TARGET != HWY_SCALAR

/// The samples that start every kStride bytes, scaled to kBits. Reads a whole stride for each.
template <int kStride>
HWY_INLINE hn::Vec<Words> load_samples(const uint8_t* first, int bit_shift, int depth) {
  const hn::RebindToUnsigned<Words> words;
  const hn::Rebind<uint8_t, Words> half_bytes;
  const hn::Repartition<uint8_t, Words> bytes;
  hn::Vec<decltype(words)> value;
  if constexpr (kStride == 1) {
    return hn::ShiftLeft<kBits - 8>(hn::PromoteTo(Words(), hn::LoadU(half_bytes, first)));
  } else if constexpr (kStride == 3) {
    hn::Vec<decltype(half_bytes)> own;
    hn::Vec<decltype(half_bytes)> second;
    hn::Vec<decltype(half_bytes)> third;
    hn::LoadInterleaved3(half_bytes, first, own, second, third);
    return hn::ShiftLeft<kBits - 8>(hn::PromoteTo(Words(), own));
  } else if constexpr (kStride == 2) {
    value = hn::ShiftRightSame(hn::BitCast(words, hn::LoadU(bytes, first)), bit_shift);
  } else {
    const hn::Repartition<uint32_t, Words> wide;
    const auto low = hn::ShiftRightSame(hn::BitCast(wide, hn::LoadU(bytes, first)), bit_shift);
    const auto high =
        hn::ShiftRightSame(hn::BitCast(wide, hn::LoadU(bytes, first + hn::Lanes(bytes))), bit_shift);
    value = hn::ConcatEven(words, hn::BitCast(words, high), hn::BitCast(words, low));
  }
  return hn::BitCast(Words(), hn::ShiftRight<16 - kBits>(hn::ShiftLeftSame(value, 16 - depth)));
}

/// Returns how many samples it did.
template <int kStride>
int blend_vectors(const Component& component, RowPair rows, Strip& strip) {
  const Words words;
  const int lanes = static_cast<int>(hn::Lanes(words));
  // What follows the last sample may not be the frame's memory.
  const int count = component.word_bytes == kStride ? strip.samples : strip.samples - 1;
  if (count < lanes) return 0;
  const auto weight = hn::Set(words, rows.weight);
  const int bit_shift = component.bit_shift;
  const int depth = component.depth;
  for (int next = 0; next < count; next += lanes) {
    const int i = std::min(next, count - lanes);
    const auto upper = load_samples<kStride>(rows.upper + i * kStride, bit_shift, depth);
    const auto lower = load_samples<kStride>(rows.lower + i * kStride, bit_shift, depth);
    hn::StoreU(hn::Add(upper, hn::MulFixedPoint15(hn::Sub(lower, upper), weight)), words, &strip.line[i]);
  }
  return count;
}

int blend_common_layouts(const Component& component, RowPair rows, Strip& strip) {
  if (component.big_endian && component.word_bytes > 1) return 0;
  if (component.word_bytes > component.pixel_stride) return 0;
  const bool is_byte = component.word_bytes == 1 && component.depth == 8;
  switch (component.pixel_stride) {
    case 1: return is_byte ? blend_vectors<1>(component, rows, strip) : 0;
    case 2: return blend_vectors<2>(component, rows, strip);
    case 3: return is_byte ? blend_vectors<3>(component, rows, strip) : 0;
    case 4: return blend_vectors<4>(component, rows, strip);
    default: return 0;
  }
}

#else

int blend_common_layouts(const Component& /*component*/, RowPair /*rows*/, Strip& /*strip*/) { return 0; }

#endif

RowPair rows_at(const Component& component, const Taps& taps, const Strip& strip) {
  const uint8_t* start = component.data + ptrdiff_t{strip.first_sample} * component.pixel_stride;
  return {start + (taps.first >> component.shift_y) * component.row_stride,
          start + (taps.second >> component.shift_y) * component.row_stride,
          static_cast<int16_t>(std::min(taps.weight * 32768, 32767.0F))};
}

/// Fills the strip's line from the two stored rows of `taps`.
void blend_rows(const Component& component, const Taps& taps, Strip& strip) {
  const RowPair rows = rows_at(component, taps, strip);
  for (int i = blend_common_layouts(component, rows, strip); i < strip.samples; ++i) {
    const auto scaled = [&](const uint8_t* row) {
      return read_sample(component, row + ptrdiff_t{i} * component.pixel_stride) << (16 - component.depth) >>
             1;
    };
    const int upper = scaled(rows.upper);
    strip.line[i] =
        static_cast<int16_t>(upper + (((scaled(rows.lower) - upper) * rows.weight + 16384) >> 15));
  }
}

/// Both taps of each pixel in one lane.
HWY_INLINE auto fetch_pairs(const Strip& strip, int pixel) {
  const hn::RebindToSigned<Floats> ints;
  const auto offsets = hn::Load(ints, &strip.offsets[pixel]);
#if HWY_TARGET == HWY_AVX3
  if (strip.windowed) {
    const int16_t* window = &strip.line[strip.windows[pixel / kWindowPixels]];
    const __m512i near =
        _mm512_permutex2var_epi16(_mm512_loadu_si512(window), offsets.raw, _mm512_loadu_si512(window + 32));
    const __m512i far = _mm512_permutex2var_epi16(_mm512_loadu_si512(window + 64), offsets.raw,
                                                  _mm512_loadu_si512(window + 96));
    return decltype(hn::Zero(ints)){
        _mm512_mask_blend_epi16(_mm512_test_epi16_mask(offsets.raw, _mm512_set1_epi16(64)), near, far)};
  }
#elif HWY_TARGET == HWY_AVX2
  if (strip.windowed) {
    const int32_t* windows = &strip.windows[pixel / kWindowPixels];
    const auto* low = reinterpret_cast<const __m128i*>(&strip.line[windows[0]]);
    const auto* high = reinterpret_cast<const __m128i*>(&strip.line[windows[1]]);
    const __m256i near = _mm256_shuffle_epi8(_mm256_loadu2_m128i(high, low), offsets.raw);
    const __m256i far = _mm256_shuffle_epi8(_mm256_loadu2_m128i(high + 1, low + 1), offsets.raw);
    return decltype(hn::Zero(ints)){_mm256_blendv_epi8(near, far, _mm256_slli_epi16(offsets.raw, 3))};
  }
#endif
  return hn::GatherOffset(ints, reinterpret_cast<const int32_t*>(strip.line.data()), offsets);
}

HWY_INLINE hn::Vec<Floats> interpolate(const Strip& strip, int pixel) {
  const Floats floats;
  const hn::RebindToSigned<Floats> ints;
  const auto pairs = fetch_pairs(strip, pixel);
  const auto first = hn::And(pairs, hn::Set(ints, 0xFFFF));
  const auto step = hn::ConvertTo(floats, hn::Sub(hn::ShiftRight<16>(pairs), first));
  return hn::MulAdd(step, hn::Load(floats, &strip.weights[pixel]), hn::ConvertTo(floats, first));
}

/// Samples the part of a target on which the picture falls.
class PictureSampler {
 public:
  PictureSampler(const ops::Sample& sample, const Frame& frame, const PictureMap& map,
                 const SampleTarget& target)
      : frame_(frame),
        map_(map),
        writer_(sample, target, map.swap_axes),
        is_nearest_(sample.filter == ops::Filter::nearest),
        components_(frame.model == ColourModel::grey ? 1 : 3),
        matrix_(channel_matrix(sample, frame)) {
    for (auto& row : matrix_) {
      for (int c = 0; c < 3; ++c) row[c] = std::ldexp(row[c], frame.components[c].depth - kBits);
    }
  }

  /// The intervals are the model's pixels along the stored x and y axes.
  void run(Interval pixels, Interval lines) {
    while (pixels.begin < pixels.end && lines.begin < lines.end) {
      const int count = plan_strip(pixels);
      Taps taps = taps_of(map_.y, lines.begin);
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        for (int c = 0; c < components_; ++c) blend_rows(frame_.components[c], taps, strips_[c]);
        if (line + 1 < lines.end) {
          taps = taps_of(map_.y, line + 1);
          prefetch(taps);
        }
        write_line(line, pixels.begin, count);
      }
      pixels.begin += count;
    }
  }

 private:
  [[nodiscard]] Taps taps_of(const AxisMap& axis, int64_t pixel) const {
    if (!is_nearest_) return axis.taps(pixel);
    const int position = axis.nearest(pixel);
    return {position, position};
  }

  /// Prepares for as many of the first pixels as fit a strip, and returns their number.
  int plan_strip(Interval pixels) {
    std::array<Taps, kMaxPixels> taps;
    taps[0] = taps_of(map_.x, pixels.begin);
    int count = 1;
    for (; count < std::min<int64_t>(kMaxPixels, pixels.end - pixels.begin); ++count) {
      taps[count] = taps_of(map_.x, pixels.begin + count);
      if (std::abs(taps[count].first - taps[0].first) + 2 > kMaxSamples) break;
    }
    for (int c = 0; c < components_; ++c) {
      const int shift = frame_.components[c].shift_x;
      Strip& strip = strips_[c];
      strip.first_sample = std::min(taps[0].first, taps[count - 1].first) >> shift;
      strip.samples = (std::max(taps[0].second, taps[count - 1].second) >> shift) - strip.first_sample + 1;
      strip.line[strip.samples] = 0;
      strip.offsets.fill(0);
      strip.weights.fill(0);
      for (int i = 0; i < count; ++i) {
        const int first = taps[i].first >> shift;
        strip.offsets[i] = (first - strip.first_sample) * 2;
        if (taps[i].second >> shift != first) strip.weights[i] = taps[i].weight;
      }
      plan_windows(strip, count);
    }
    return count;
  }

  /// A frame is seldom in this core's cache, and rows that are skipped defeat the processor's own
  /// prefetching.
  void prefetch(const Taps& taps) const {
    for (int c = 0; c < components_; ++c) {
      const Component& component = frame_.components[c];
      const RowPair rows = rows_at(component, taps, strips_[c]);
      for (int at = 0; at < strips_[c].samples * component.pixel_stride; at += kAlignment) {
        __builtin_prefetch(rows.upper + at);
        __builtin_prefetch(rows.lower + at);
      }
    }
  }

  void write_line(int64_t line, int64_t first_pixel, int count) const {
    // Copies, which the stores cannot alias.
    const LineWriter writer = writer_;
    const ColourMatrix matrix = matrix_;
    const Floats floats;
    const int lanes = static_cast<int>(hn::Lanes(floats));
    for (int i = 0; i < count; i += lanes) {
      const auto first = interpolate(strips_[0], i);
      const auto second = components_ == 1 ? hn::Zero(floats) : interpolate(strips_[1], i);
      const auto third = components_ == 1 ? hn::Zero(floats) : interpolate(strips_[2], i);
      writer.write(line, first_pixel + i, to_channels(matrix, {first, second, third}), count - i);
    }
  }

  const Frame& frame_;
  PictureMap map_;
  LineWriter writer_;
  bool is_nearest_;
  int components_;
  ColourMatrix matrix_;  // from kBits-bit values to the model's channels
  std::array<Strip, 3> strips_;
};

void pad(const ops::Sample& sample, const SampleTarget& target, Interval columns, Interval rows) {
  const Floats floats;
  const auto lanes = static_cast<int64_t>(hn::Lanes(floats));
  for (int64_t c = 0; c < sample.channels(); ++c) {
    const float value = (sample.pad_level[c] - sample.mean[c]) * sample.scale[c];
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      float* row = target.data + c * target.channel_stride + y * target.row_stride;
      int64_t x = columns.begin;
      if (target.pixel_stride == 1) {
        for (; x + lanes <= columns.end; x += lanes) hn::StoreU(hn::Set(floats, value), floats, row + x);
      }
      for (; x < columns.end; ++x) row[x * target.pixel_stride] = value;
    }
  }
}

}  // namespace

void sample_rows(const ops::Sample& sample, const Sampling& sampling, const SampleTarget& target,
                 Interval rows) {
  const PictureMap map = picture_map(sampling);
  const Interval columns{0, sample.width};
  const Interval across = (map.swap_axes ? map.y : map.x).covered(columns);
  const Interval down = (map.swap_axes ? map.x : map.y).covered(rows);
  pad(sample, target, columns, {rows.begin, down.begin});
  pad(sample, target, {0, across.begin}, down);
  pad(sample, target, {across.end, sample.width}, down);
  pad(sample, target, columns, {down.end, rows.end});
  if (sampling.warp) {
    if (across.begin < across.end && !sample_warped(sample, sampling, target, across, down))
      sluice::sample_frame(sample, sampling, target, rows);
    return;
  }
  const Interval pixels = map.swap_axes ? down : across;
  const Interval lines = map.swap_axes ? across : down;
  if (sample.filter != ops::Filter::bilinear && sample.filter != ops::Filter::nearest)
    return sample_wide(sample, sampling, target, pixels, lines);
  PictureSampler(sample, sampling.frame, map, target).run(pixels, lines);
}

}  // namespace sluice::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::cpu {

HWY_EXPORT(sample_rows);

void sample_frame(const ops::Sample& sample, const Sampling& sampling, const SampleTarget& target,
                  Interval rows) {
  HWY_DYNAMIC_DISPATCH(sample_rows)(sample, sampling, target, rows);
}

}  // namespace sluice::cpu
#endif
