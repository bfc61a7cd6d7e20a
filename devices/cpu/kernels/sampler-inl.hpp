// The steps that end every filter: from a frame's components to RGB, and from RGB to the model's input.
// Included once for each instruction set.
#if defined(SLUICE_SAMPLER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_SAMPLER_INL
#undef SLUICE_SAMPLER_INL
#else
#define SLUICE_SAMPLER_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "core/frame/sample.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr int kMaxLanes = 16;
using Floats = hn::CappedTag<float, kMaxLanes>;
using Vector = hn::Vec<Floats>;

/// A vector of pixels: their three components, or their three channels.
struct Pixels {
  Vector first;
  Vector second;
  Vector third;
};

HWY_INLINE Vector mix(const float* shares, const Pixels& pixels, float start) {
  const Floats floats;
  const auto one = hn::MulAdd(hn::Set(floats, shares[0]), pixels.first, hn::Set(floats, start));
  const auto two = hn::MulAdd(hn::Set(floats, shares[1]), pixels.second, one);
  return hn::MulAdd(hn::Set(floats, shares[2]), pixels.third, two);
}

HWY_INLINE Vector clamp_level(Vector value) {
  return hn::Min(hn::Max(value, hn::Zero(Floats())), hn::Set(Floats(), 255));
}

/// `colour_matrix`, with its rows in the order of the model's channels.
inline ColourMatrix channel_matrix(const ops::Sample& sample, const Frame& frame) {
  ColourMatrix matrix = colour_matrix(frame);
  if (sample.order == ops::ChannelOrder::bgr) std::swap(matrix[0], matrix[2]);
  return matrix;
}

HWY_INLINE Pixels to_channels(const ColourMatrix& matrix, const Pixels& components) {
  return {clamp_level(mix(matrix[0].data(), components, matrix[0][3])),
          clamp_level(mix(matrix[1].data(), components, matrix[1][3])),
          clamp_level(mix(matrix[2].data(), components, matrix[2][3]))};
}

/// Normalises pixels and stores them. Lines and pixels are the model's, along the stored y and x axes.
class LineWriter {
 public:
  LineWriter(const ops::Sample& sample, const SampleTarget& target, bool swap_axes)
      : data_(target.data),
        channel_stride_(target.channel_stride),
        line_stride_(swap_axes ? target.pixel_stride : target.row_stride),
        step_(swap_axes ? target.row_stride : target.pixel_stride),
        mean_(sample.mean),
        scale_(sample.scale),
        is_grey_(sample.order == ops::ChannelOrder::grey) {}

  /// Stores no more than `left` pixels.
  HWY_INLINE void write(int64_t line, int64_t pixel, const Pixels& channels, int left) const {
    float* first = data_ + line * line_stride_ + pixel * step_;
    if (is_grey_) return store(0, mix(kGreyShares.data(), channels, 0), first, left);
    store(0, channels.first, first, left);
    store(1, channels.second, first, left);
    store(2, channels.third, first, left);
  }

 private:
  HWY_INLINE void store(int channel, Vector levels, float* pixels, int left) const {
    const Floats floats;
    const int lanes = static_cast<int>(hn::Lanes(floats));
    const auto values =
        hn::Mul(hn::Sub(levels, hn::Set(floats, mean_[channel])), hn::Set(floats, scale_[channel]));
    float* first = pixels + channel * channel_stride_;
    if (HWY_LIKELY(step_ == 1 && left >= lanes)) return hn::StoreU(values, floats, first);
    std::array<float, kMaxLanes> held;
    hn::StoreU(values, floats, held.data());
    for (int i = 0; i < std::min(left, lanes); ++i) first[i * step_] = held[i];
  }

  float* data_;
  ptrdiff_t channel_stride_;
  ptrdiff_t line_stride_;
  ptrdiff_t step_;
  std::array<float, 3> mean_;
  std::array<float, 3> scale_;
  bool is_grey_;
};

}  // namespace sluice::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
