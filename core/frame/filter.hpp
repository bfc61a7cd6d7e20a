#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "core/frame/sample.hpp"

namespace sluice {

/// Whether the filter works on a picture of RGB bytes, as Pillow does: each stored pixel is turned into RGB,
/// then stored x is filtered, then stored y, and each step ends in `to_byte`. Some models can tell.
constexpr bool works_on_bytes(ops::Filter filter) {
  return filter == ops::Filter::antialiased_bilinear || filter == ops::Filter::antialiased_bicubic;
}

/// A little over a half, so that exact halves round up on every device, whatever its order of summing.
inline constexpr float kRoundingBias = 0.5F + 1.0F / 1024;
inline float to_byte(float level) { return std::floor(std::clamp(level + kRoundingBias, 0.0F, 255.0F)); }

/// A filter along one stored axis, for a run of the model's pixels. Each pixel is the weighted sum of `taps`
/// adjacent stored pixels, all within the source. `taps` does not depend on which run is asked for, and the
/// table's size is at most a few times the sum of the run's and the source's.
struct FilterTable {
  int taps = 0;
  std::vector<int> first;      ///< for each pixel, the stored position of its first tap
  std::vector<float> weights;  ///< `taps` for each pixel, which sum to 1

  [[nodiscard]] std::span<const float> weights_of(size_t pixel) const {
    return std::span(weights).subspan(pixel * taps, taps);
  }
};

/// The tables of the stored x and y axes.
struct PictureFilter {
  FilterTable x;
  FilterTable y;
};

/// The intervals are the model's pixels along the stored x and y axes, and must be covered by the picture.
PictureFilter picture_filter(ops::Filter filter, const PictureMap& map, Interval along_x, Interval along_y);

}  // namespace sluice
