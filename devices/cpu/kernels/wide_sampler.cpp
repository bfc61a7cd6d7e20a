// Filtering down the stored rows is a weighted sum of vectors. To make filtering along them one too, as many
// lines as a vector has lanes are transposed, filtered, and transposed back.

#include "devices/cpu/kernels/wide_sampler.hpp"

#include <algorithm>
#include <bit>

#include "core/frame/filter.hpp"
#include "devices/host/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/kernels/wide_sampler.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>

#include "devices/cpu/kernels/sampler-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::HWY_NAMESPACE {
namespace {

constexpr int kLanes = hn::MaxLanes(Floats());
// A strip, a run of the result's pixels along the stored x axis, keeps its lines in the second-level cache.
constexpr int kStripPixels = 512;
constexpr int kStripSamples = 1024;
constexpr int kLinesAhead = 4;

constexpr int whole_vectors(int count) { return (count + kLanes - 1) / kLanes * kLanes; }

/// Vector i of the result has lane i of each of the `kLanes` vectors at `from`.
HWY_INLINE void transpose(const float* from, ptrdiff_t from_stride, float* to, ptrdiff_t to_stride) {
  const Floats floats;
  Vector vectors[kLanes];
  HWY_UNROLL(16)
  for (int i = 0; i < kLanes; ++i) vectors[i] = hn::Load(floats, from + i * from_stride);
#if HWY_TARGET != HWY_SCALAR
  HWY_UNROLL(4)
  for (int stage = 0; stage < std::countr_zero(unsigned{kLanes}); ++stage) {
    Vector dealt[kLanes];
    HWY_UNROLL(8)
    for (int i = 0; i < kLanes / 2; ++i) {
      dealt[i] = hn::ConcatEven(floats, vectors[2 * i + 1], vectors[2 * i]);
      dealt[kLanes / 2 + i] = hn::ConcatOdd(floats, vectors[2 * i + 1], vectors[2 * i]);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kLanes; ++i) vectors[i] = dealt[i];
  }
#endif
  HWY_UNROLL(16)
  for (int i = 0; i < kLanes; ++i) hn::Store(vectors[i], floats, to + i * to_stride);
}

/// Adjacent rows of a component, from some sample on, and a weight for each.
struct WeightedRows {
  const uint8_t* first;
  std::span<const float> weights;
  ptrdiff_t ahead;  ///< bytes to the rows that are fetched meanwhile
};

#if HWY_TARGET != HWY_SCALAR

/// The samples that start every kStride bytes. Reads a whole stride for each.
template <int kStride>
HWY_INLINE Vector load_samples(const uint8_t* first, int bit_shift, int mask) {
  const hn::RebindToSigned<Floats> ints;
  const hn::Rebind<uint8_t, Floats> bytes;
  hn::Vec<decltype(ints)> words;
  if constexpr (kStride == 1) {
    return hn::ConvertTo(Floats(), hn::PromoteTo(ints, hn::LoadU(bytes, first)));
  } else if constexpr (kStride == 3) {
    hn::Vec<decltype(bytes)> own;
    hn::Vec<decltype(bytes)> second;
    hn::Vec<decltype(bytes)> third;
    hn::LoadInterleaved3(bytes, first, own, second, third);
    return hn::ConvertTo(Floats(), hn::PromoteTo(ints, own));
  } else if constexpr (kStride == 2) {
    const hn::Rebind<uint16_t, Floats> halves;
    words = hn::PromoteTo(
        ints, hn::BitCast(halves, hn::LoadU(hn::Repartition<uint8_t, decltype(halves)>(), first)));
  } else {
    words = hn::BitCast(ints, hn::LoadU(hn::Repartition<uint8_t, Floats>(), first));
  }
  return hn::ConvertTo(Floats(), hn::And(hn::ShiftRightSame(words, bit_shift), hn::Set(ints, mask)));
}

/// Returns how many samples it did.
template <int kStride>
int sum_vectors(const Component& component, WeightedRows rows, int samples, float* __restrict line) {
  const Floats floats;
  // What follows the last sample may not be the frame's memory.
  const int count = component.word_bytes == kStride ? samples : samples - 1;
  if (count < 2 * kLanes) return 0;
  const int bit_shift = component.bit_shift;
  const int mask = (1 << component.depth) - 1;
  const ptrdiff_t row_stride = component.row_stride;
  for (int next = 0; next < count; next += 2 * kLanes) {
    const int i = std::min(next, count - 2 * kLanes);
    const uint8_t* row = rows.first + i * kStride;
    auto left = hn::Zero(floats);
    auto right = left;
    for (const float weight : rows.weights) {
      __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(row) + rows.ahead));
      const auto share = hn::Set(floats, weight);
      left = hn::MulAdd(share, load_samples<kStride>(row, bit_shift, mask), left);
      right = hn::MulAdd(share, load_samples<kStride>(row + kLanes * kStride, bit_shift, mask), right);
      row += row_stride;
    }
    hn::StoreU(left, floats, line + i);
    hn::StoreU(right, floats, line + i + kLanes);
  }
  return count;
}

int sum_common_layouts(const Component& component, WeightedRows rows, int samples, float* line) {
  if (component.big_endian && component.word_bytes > 1) return 0;
  if (component.word_bytes > component.pixel_stride) return 0;
  const bool is_byte = component.word_bytes == 1 && component.depth == 8;
  switch (component.pixel_stride) {
    case 1: return is_byte ? sum_vectors<1>(component, rows, samples, line) : 0;
    case 2: return sum_vectors<2>(component, rows, samples, line);
    case 3: return is_byte ? sum_vectors<3>(component, rows, samples, line) : 0;
    case 4: return sum_vectors<4>(component, rows, samples, line);
    default: return 0;
  }
}

#else

int sum_common_layouts(const Component& /*component*/, WeightedRows /*rows*/, int /*samples*/,
                       float* /*line*/) {
  return 0;
}

#endif

/// Fills whole vectors of `line`: with the weighted sum of the rows, and then zeros.
void sum_rows(const Component& component, WeightedRows rows, int samples, float* line) {
  const Floats floats;
  hn::Store(hn::Zero(floats), floats, line + whole_vectors(samples) - kLanes);
  for (int i = sum_common_layouts(component, rows, samples, line); i < samples; ++i) {
    const uint8_t* word = rows.first + ptrdiff_t{i} * component.pixel_stride;
    auto sum = hn::Zero(floats);  // a vector, to round as the other samples do
    for (const float weight : rows.weights) {
      sum = hn::MulAdd(hn::Set(floats, weight),
                       hn::Set(floats, static_cast<float>(read_sample(component, word))), sum);
      word += component.row_stride;
    }
    line[i] = hn::GetLane(sum);
  }
}

/// The table for a component that has a sample for every 2^shift of an axis's `size` pixels.
FilterTable subsampled(const FilterTable& table, int shift, int size) {
  if (shift == 0) return table;
  const int samples = ((size - 1) >> shift) + 1;
  const int taps = std::min(((table.taps + (1 << shift) - 2) >> shift) + 1, samples);
  FilterTable folded{taps, table.first, std::vector<float>(table.first.size() * taps)};
  for (size_t i = 0; i < table.first.size(); ++i) {
    folded.first[i] = std::min(table.first[i] >> shift, samples - taps);
    for (int position = table.first[i]; const float weight : table.weights_of(i))
      folded.weights[i * taps + (position++ >> shift) - folded.first[i]] += weight;
  }
  return folded;
}

HWY_INLINE Vector to_bytes(Vector levels) {
  return hn::Floor(clamp_level(hn::Add(levels, hn::Set(Floats(), kRoundingBias))));
}

/// A run of positions along an axis.
struct Run {
  int first;
  int count;
};

/// The stored positions that a run of a table's pixels reads.
Run reach(const FilterTable& table, Run pixels) {
  const int ends[] = {table.first[pixels.first], table.first[pixels.first + pixels.count - 1]};
  return {std::min(ends[0], ends[1]), std::abs(ends[0] - ends[1]) + table.taps};
}

/// The pixels from `first` on that fit a strip.
Run strip_from(const FilterTable& table, int first) {
  const int most_samples = std::max(kStripSamples, 4 * table.taps);
  const int most_pixels = std::min(kStripPixels, static_cast<int>(table.first.size()) - first);
  int count = 1;
  while (count < most_pixels && reach(table, {first, count + 1}).count <= most_samples) ++count;
  return {first, count < most_pixels && count > kLanes ? count / kLanes * kLanes : count};
}

/// Filters `kLanes` lines along x. `columns` has a vector for each position from `origin` on, with a lane for
/// each line; the lines of the result are `stride` floats apart.
template <bool kToBytes>
HWY_NOINLINE void filter_along(const FilterTable& table, Run pixels, const float* columns, int origin,
                               float* lines, ptrdiff_t stride) {
  const Floats floats;
  const int taps = table.taps;
  for (int start = 0; start < pixels.count; start += kLanes) {
    HWY_ALIGN std::array<float, kLanes * kLanes> block;
    for (int i = 0; i < kLanes; ++i) {
      const ptrdiff_t pixel = pixels.first + std::min(start + i, pixels.count - 1);
      const float* weights = &table.weights[pixel * taps];
      const float* values = columns + ptrdiff_t{table.first[pixel] - origin} * kLanes;
      auto sum = hn::Zero(floats);
      HWY_UNROLL(4)
      for (ptrdiff_t tap = 0; tap < taps; ++tap)
        sum = hn::MulAdd(hn::Set(floats, weights[tap]), hn::Load(floats, values + tap * kLanes), sum);
      hn::Store(kToBytes ? to_bytes(sum) : sum, floats, &block[i * kLanes]);
    }
    transpose(block.data(), kLanes, lines + start, stride);
  }
}

class WideSampler {
 public:
  WideSampler(const ops::Sample& sample, const Sampling& sampling, const SampleTarget& target,
              Interval pixels, Interval lines)
      : frame_(sampling.frame),
        map_(picture_map(sampling)),
        filter_(picture_filter(sample.filter, map_, pixels, lines)),
        writer_(sample, target, map_.swap_axes),
        matrix_(channel_matrix(sample, frame_)),
        components_(frame_.model == ColourModel::grey ? 1 : 3),
        first_pixel_(pixels.begin),
        first_line_(lines.begin),
        lines_(static_cast<int>(lines.end - lines.begin)) {}

  /// Each component is filtered at its own resolution: down first, since that is cheaper.
  void filter_components() {
    std::array<PictureFilter, 3> filters;
    for (int c = 0; c < components_; ++c) {
      const Component& component = frame_.components[c];
      filters[c] = {subsampled(filter_.x, component.shift_x, frame_.width),
                    subsampled(filter_.y, component.shift_y, frame_.height)};
    }
    for_each_strip(kLanes, [&](Run pixels) {
      for (int start = 0; start < lines_; start += kLanes) {
        const int count = std::min(kLanes, lines_ - start);
        for (int c = 0; c < components_; ++c) {
          const FilterTable& down = filters[c].y;
          const Run samples = reach(filters[c].x, pixels);
          read_columns(c, samples, count, [&](int i) {
            const int line = std::min(start + i, lines_ - 1);
            return std::pair{down.first[line], down.weights_of(line)};
          });
          filter_along<false>(filters[c].x, pixels, columns_[c], samples.first, filtered(0, c), row_floats_);
        }
        for (int i = 0; i < count; ++i) write_components(start + i, pixels, filtered(i, 0));
      }
    });
  }

  /// Pillow's order: see `works_on_bytes`. The rows that have been filtered along x are kept in a ring.
  void filter_bytes() {
    const int taps = filter_.y.taps;
    const Run rows = reach(filter_.y, {0, lines_});
    const int ring = static_cast<int>(std::bit_ceil(static_cast<unsigned>(taps + kLanes)));
    for_each_strip(ring, [&](Run pixels) {
      int done = 0;  // of `rows`
      for (int i = 0; i < lines_; ++i) {
        const int line = map_.y.reversed ? lines_ - 1 - i : i;
        const int first = filter_.y.first[line] - rows.first;
        for (; done < first + taps; done += kLanes)
          filter_rows({rows.first + done, std::min(kLanes, rows.count - done)}, pixels, done % ring);
        write_bytes(line, pixels, first, ring);
      }
    });
  }

 private:
  /// Calls `work` for each strip, with working memory that has `rows` filtered rows.
  template <class Work>
  void for_each_strip(int rows, const Work& work) {
    for (int first = 0; first < std::ssize(filter_.x.first);) {
      const Run pixels = strip_from(filter_.x, first);
      // An odd number of vectors, so that the lines do not share cache sets.
      line_floats_ = whole_vectors(reach(filter_.x, pixels).count + 2) | kLanes;
      channel_floats_ = whole_vectors(pixels.count) | kLanes;
      row_floats_ = 3 * channel_floats_;
      const ptrdiff_t group = kLanes * line_floats_;
      summed_ = host::scratch(7 * group + rows * row_floats_);
      for (int c = 0; c < 3; ++c) {
        columns_[c] = summed_ + (1 + c) * group;
        channels_[c] = summed_ + (4 + c) * group;
      }
      filtered_ = summed_ + 7 * group;
      work(pixels);
      first += pixels.count;
    }
  }

  [[nodiscard]] float* filtered(int row, int channel) const {
    return filtered_ + row * row_floats_ + channel * channel_floats_;
  }

  /// Fills a component's columns with `count` lines. `taps_of` gives each line's first row and weights.
  template <class TapsOf>
  void read_columns(int c, Run samples, int count, const TapsOf& taps_of) {
    const Component& component = frame_.components[c];
    const uint8_t* start = component.data + ptrdiff_t{samples.first} * component.pixel_stride;
    for (int i = 0; i < kLanes; ++i) {
      float* line = summed_ + i * line_floats_;
      if (i >= count) {
        std::fill_n(line, whole_vectors(samples.count), 0.0F);
        continue;
      }
      const auto [row, weights] = taps_of(i);
      const int later = taps_of(i + kLinesAhead).first;
      sum_rows(component, {start + row * component.row_stride, weights, (later - row) * component.row_stride},
               samples.count, line);
    }
    for (ptrdiff_t x = 0; x < samples.count; x += kLanes)
      transpose(summed_ + x, line_floats_, columns_[c] + x * kLanes, kLanes);
  }

  void write_components(int line, Run pixels, const float* row) const {
    const Floats floats;
    const ptrdiff_t apart = components_ == 1 ? 0 : channel_floats_;
    for (int i = 0; i < pixels.count; i += kLanes) {
      const Pixels components{hn::Load(floats, row + i), hn::Load(floats, row + apart + i),
                              hn::Load(floats, row + 2 * apart + i)};
      writer_.write(first_line_ + line, first_pixel_ + pixels.first + i, to_channels(matrix_, components),
                    pixels.count - i);
    }
  }

  /// Turns stored rows into bytes of RGB, and filters those along x into the ring from `slot` on.
  void filter_rows(Run rows, Run pixels, int slot) {
    static constexpr float kWhole = 1;
    const Floats floats;
    const Run stored = reach(filter_.x, pixels);
    std::array<const float*, 3> origins{};
    std::array<int, 3> shifts{};
    for (int c = 0; c < 3; ++c) {
      const int own = c < components_ ? c : 0;
      const Component& component = frame_.components[own];
      shifts[c] = component.shift_x;
      const int first = stored.first >> shifts[c];
      origins[c] = columns_[own] - ptrdiff_t{first} * kLanes;
      if (own != c) continue;
      read_columns(c, {first, ((stored.first + stored.count - 1) >> shifts[c]) - first + 1}, rows.count,
                   [&](int i) {
                     return std::pair{(rows.first + i) >> component.shift_y, std::span(&kWhole, 1)};
                   });
    }
    ColourMatrix rounding = matrix_;
    for (auto& row : rounding) row[3] += kRoundingBias;
    const std::array<float*, 3> channels = channels_;
    for (ptrdiff_t i = 0; i < stored.count; ++i) {
      const auto at = [&](int c) { return origins[c] + ((stored.first + i) >> shifts[c]) * kLanes; };
      const Pixels levels =
          to_channels(rounding, {hn::Load(floats, at(0)), hn::Load(floats, at(1)), hn::Load(floats, at(2))});
      hn::Store(hn::Floor(levels.first), floats, channels[0] + i * kLanes);
      hn::Store(hn::Floor(levels.second), floats, channels[1] + i * kLanes);
      hn::Store(hn::Floor(levels.third), floats, channels[2] + i * kLanes);
    }
    for (int c = 0; c < 3; ++c)
      filter_along<true>(filter_.x, pixels, channels[c], stored.first, filtered(slot, c), row_floats_);
  }

  void write_bytes(int line, Run pixels, int first_row, int ring) const {
    const Floats floats;
    for (int i = 0; i < pixels.count; i += kLanes) {
      Pixels sums{hn::Zero(floats), hn::Zero(floats), hn::Zero(floats)};
      for (int row = first_row; const float weight : filter_.y.weights_of(line)) {
        const float* values = filtered(row++ & (ring - 1), 0) + i;
        const auto share = hn::Set(floats, weight);
        sums = {hn::MulAdd(share, hn::Load(floats, values), sums.first),
                hn::MulAdd(share, hn::Load(floats, values + channel_floats_), sums.second),
                hn::MulAdd(share, hn::Load(floats, values + 2 * channel_floats_), sums.third)};
      }
      writer_.write(first_line_ + line, first_pixel_ + pixels.first + i,
                    {to_bytes(sums.first), to_bytes(sums.second), to_bytes(sums.third)}, pixels.count - i);
    }
  }

  const Frame& frame_;
  PictureMap map_;
  PictureFilter filter_;
  LineWriter writer_;
  ColourMatrix matrix_;
  int components_;
  int64_t first_pixel_;
  int64_t first_line_;
  int lines_;

  // The working memory of a strip.
  float* summed_ = nullptr;           // kLanes lines of one component
  std::array<float*, 3> columns_{};   // each component's lines, transposed
  std::array<float*, 3> channels_{};  // the columns as bytes of RGB
  float* filtered_ = nullptr;         // rows of three channels
  ptrdiff_t line_floats_ = 0;
  ptrdiff_t channel_floats_ = 0;
  ptrdiff_t row_floats_ = 0;
};

}  // namespace

void sample_wide_lines(const ops::Sample& sample, const Sampling& sampling, const SampleTarget& target,
                       Interval pixels, Interval lines) {
  WideSampler sampler(sample, sampling, target, pixels, lines);
  works_on_bytes(sample.filter) ? sampler.filter_bytes() : sampler.filter_components();
}

}  // namespace sluice::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::cpu {

HWY_EXPORT(sample_wide_lines);

void sample_wide(const ops::Sample& sample, const Sampling& sampling, const SampleTarget& target,
                 Interval pixels, Interval lines) {
  if (pixels.begin < pixels.end && lines.begin < lines.end)
    HWY_DYNAMIC_DISPATCH(sample_wide_lines)(sample, sampling, target, pixels, lines);
}

}  // namespace sluice::cpu
#endif
