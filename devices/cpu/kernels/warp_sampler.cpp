// A warped picture has no rows or columns in common with its frame, so each tap is gathered.

#include "devices/cpu/kernels/warp_sampler.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/kernels/warp_sampler.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>

#include "devices/cpu/kernels/sampler-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::HWY_NAMESPACE {
namespace {

using Integers = hn::RebindToSigned<Floats>;
using Indices = hn::Vec<Integers>;

/// The taps of a vector of pixels along one stored axis.
struct AxisTaps {
  Indices first;
  Indices second;
  Vector weight;
};

HWY_INLINE AxisTaps taps_at(Vector position, int begin, int size) {
  const Integers ints;
  const auto inside =
      hn::Min(hn::Max(position, hn::Zero(Floats())), hn::Set(Floats(), static_cast<float>(size - 1)));
  const auto first = hn::Max(hn::ConvertTo(ints, inside), hn::Zero(ints));
  const auto second = hn::Min(hn::Add(first, hn::Set(ints, 1)), hn::Set(ints, size - 1));
  return {hn::Add(first, hn::Set(ints, begin)), hn::Add(second, hn::Set(ints, begin)),
          hn::Sub(inside, hn::ConvertTo(Floats(), first))};
}

/// Reads one component by whole words of 32 bits, none of which reaches past the source's last sample.
class Gatherer {
 public:
  static std::optional<Gatherer> of(const Component& component, const Rect& source) {
    const auto row = [&](int y) { return (y >> component.shift_y) * component.row_stride; };
    const auto column = [&](int x) { return ptrdiff_t{x >> component.shift_x} * component.pixel_stride; };
    const ptrdiff_t top = row(source.y);
    const ptrdiff_t bottom = row(source.y + source.height - 1);
    const ptrdiff_t begin = std::min(top, bottom) + column(source.x);
    const ptrdiff_t end = std::max(top, bottom) + column(source.x + source.width - 1) + component.word_bytes;
    const bool is_reversed =
        std::endian::native != std::endian::little || (component.big_endian && component.word_bytes > 1);
    if (is_reversed || end - begin < 4 || begin < INT32_MIN || end > INT32_MAX) return std::nullopt;
    Gatherer gatherer;
    gatherer.component_ = component;
    gatherer.first_word_ = static_cast<int>(begin);
    gatherer.last_word_ = static_cast<int>(end - begin - 4);
    return gatherer;
  }

  [[nodiscard]] HWY_INLINE Vector interpolate(const AxisTaps& x, const AxisTaps& y) const {
    const auto left = times(x.first, component_.shift_x, component_.pixel_stride);
    const auto right = times(x.second, component_.shift_x, component_.pixel_stride);
    const auto upper = row_at(y.first, left, right, x.weight);
    return hn::MulAdd(hn::Sub(row_at(y.second, left, right, x.weight), upper), y.weight, upper);
  }

 private:
  static HWY_INLINE Indices times(Indices index, int shift, ptrdiff_t stride) {
    return hn::Mul(hn::ShiftRightSame(index, shift), hn::Set(Integers(), static_cast<int>(stride)));
  }

  [[nodiscard]] HWY_INLINE Vector row_at(Indices y, Indices left, Indices right, Vector weight) const {
    const auto row =
        hn::Sub(times(y, component_.shift_y, component_.row_stride), hn::Set(Integers(), first_word_));
    const auto first = sample_at(hn::Add(row, left));
    return hn::MulAdd(hn::Sub(sample_at(hn::Add(row, right)), first), weight, first);
  }

  [[nodiscard]] HWY_INLINE Vector sample_at(Indices offset) const {
    const Integers ints;
    const hn::RebindToUnsigned<Floats> words;
    const auto start = hn::Min(offset, hn::Set(ints, last_word_));
    const auto word =
        hn::GatherOffset(words, reinterpret_cast<const uint32_t*>(component_.data + first_word_), start);
    const auto shift = hn::Add(hn::ShiftLeft<3>(hn::Sub(offset, start)), hn::Set(ints, component_.bit_shift));
    const auto value =
        hn::And(hn::Shr(word, hn::BitCast(words, shift)), hn::Set(words, (1U << component_.depth) - 1));
    return hn::ConvertTo(Floats(), hn::BitCast(ints, value));
  }

  Component component_;
  int first_word_ = 0;  ///< from the component's start
  int last_word_ = 0;   ///< from the first
};

HWY_INLINE Vector coverage(Vector position, int size) {
  const auto one = hn::Set(Floats(), 1);
  const auto depth =
      hn::Min(hn::Add(position, one), hn::Sub(hn::Set(Floats(), static_cast<float>(size)), position));
  return hn::Min(hn::Max(depth, hn::Zero(Floats())), one);
}

HWY_INLINE Vector in_steps(Vector position) {
  return hn::Mul(hn::Round(hn::Mul(position, hn::Set(Floats(), kWarpSteps))),
                 hn::Set(Floats(), 1 / kWarpSteps));
}

HWY_INLINE Vector whole(Vector level) {
  return hn::Floor(hn::Add(level, hn::Set(Floats(), kWarpRoundingBias)));
}

HWY_INLINE Vector faded(Vector level, float pad, Vector share) {
  return hn::MulAdd(hn::Sub(level, hn::Set(Floats(), pad)), share, hn::Set(Floats(), pad));
}

}  // namespace

bool sample_warped_rows(const ops::Sample& sample, const Sampling& sampling, const SampleTarget& target,
                        Interval columns, Interval rows) {
  const Rect& source = sampling.source;
  const bool is_grey = sampling.frame.model == ColourModel::grey;
  std::array<Gatherer, 3> components;
  for (size_t c = 0; c < (is_grey ? 1 : 3); ++c) {
    const std::optional<Gatherer> gatherer = Gatherer::of(sampling.frame.components[c], source);
    if (!gatherer) return false;
    components[c] = *gatherer;
  }
  const Floats floats;
  const auto lanes = static_cast<int64_t>(hn::Lanes(floats));
  const LineWriter writer(sample, target, false);
  const ColourMatrix matrix = channel_matrix(sample, sampling.frame);
  const Homography warp = warp_by_index(sampling);
  const bool pads = !sampling.warp.value().repeats_edge;
  const bool rounds = sampling.warp.value().as_mediapipe;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const auto of_row = [&](size_t at) {
      return static_cast<float>(warp.rows[at + 1] * static_cast<double>(row) + warp.rows[at + 2]);
    };
    const std::array starts{of_row(0), of_row(3), of_row(6)};
    const std::array steps{static_cast<float>(warp.rows[0]), static_cast<float>(warp.rows[3]),
                           static_cast<float>(warp.rows[6])};
    for (int64_t column = columns.begin; column < columns.end; column += lanes) {
      // Lanes past the end repeat the last pixel, which is short of the horizon.
      const auto along = hn::Min(hn::Iota(floats, static_cast<float>(column)),
                                 hn::Set(floats, static_cast<float>(columns.end - 1)));
      const auto depth = hn::MulAdd(along, hn::Set(floats, steps[2]), hn::Set(floats, starts[2]));
      auto across = hn::Div(hn::MulAdd(along, hn::Set(floats, steps[0]), hn::Set(floats, starts[0])), depth);
      auto down = hn::Div(hn::MulAdd(along, hn::Set(floats, steps[1]), hn::Set(floats, starts[1])), depth);
      if (rounds) {
        across = in_steps(across);
        down = in_steps(down);
      }
      const AxisTaps x = taps_at(across, source.x, source.width);
      const AxisTaps y = taps_at(down, source.y, source.height);
      Pixels pixels = to_channels(matrix, {components[0].interpolate(x, y),
                                           is_grey ? hn::Zero(floats) : components[1].interpolate(x, y),
                                           is_grey ? hn::Zero(floats) : components[2].interpolate(x, y)});
      if (pads) {
        const auto share = hn::Mul(coverage(across, source.width), coverage(down, source.height));
        const size_t step = sample.channels() == 1 ? 0 : 1;
        pixels = {faded(pixels.first, sample.pad_level[0], share),
                  faded(pixels.second, sample.pad_level[step], share),
                  faded(pixels.third, sample.pad_level[2 * step], share)};
      }
      if (rounds) pixels = {whole(pixels.first), whole(pixels.second), whole(pixels.third)};
      writer.write(row, column, pixels, static_cast<int>(columns.end - column));
    }
  }
  return true;
}

}  // namespace sluice::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::cpu {

HWY_EXPORT(sample_warped_rows);

bool sample_warped(const ops::Sample& sample, const Sampling& sampling, const SampleTarget& target,
                   Interval columns, Interval rows) {
  return HWY_DYNAMIC_DISPATCH(sample_warped_rows)(sample, sampling, target, columns, rows);
}

}  // namespace sluice::cpu
#endif
