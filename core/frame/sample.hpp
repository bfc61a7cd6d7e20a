#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "core/frame/frame.hpp"
#include "core/graph/ops/sample.hpp"

namespace sluice {

/// Where one sampled picture goes. Strides are in floats.
struct SampleTarget {
  float* data = nullptr;
  ptrdiff_t channel_stride = 0;
  ptrdiff_t row_stride = 0;
  ptrdiff_t pixel_stride = 1;
};

/// Writes `rows` of one picture of `sample`, and nothing else. This plain form defines the result: each
/// component is resized by the sample's filter (subsampled chroma counts as repeated over the pixels it
/// covers), turned into RGB, clamped to 0..255 and normalised. Pillow's filters keep to Pillow's order
/// instead: see `works_on_bytes`.
void sample_frame(const ops::Sample& sample, const Sampling& sampling, const SampleTarget& target,
                  Interval rows);

// The rest is what every sampler shares.

/// An orientation as steps: the stored axes are reversed, then swapped.
struct Turn {
  bool reverse_x = false;
  bool reverse_y = false;
  bool swap_axes = false;
};
Turn turn_of(Orientation orientation);

/// Two stored positions, equal or adjacent, and the share of the second.
struct Taps {
  int first = 0;
  int second = 0;
  float weight = 0;
};

/// How one stored axis lies along the axis of the model's input that it is turned onto.
struct AxisMap {
  int source_begin = 0;
  int source_size = 0;
  int target_begin = 0;
  int target_size = 0;
  bool reversed = false;

  /// The model's pixels, out of `range`, on which the picture falls.
  [[nodiscard]] Interval covered(Interval range) const;
  /// The bilinear filter's, for a covered pixel of the model.
  [[nodiscard]] Taps taps(int64_t pixel) const;
  /// The stored position under such a pixel's middle.
  [[nodiscard]] int nearest(int64_t pixel) const;
  /// A coordinate of the model's input as a stored one, clipped to the source.
  [[nodiscard]] float to_stored(float coordinate) const;
};

/// The maps of the stored x and y axes. With `swap_axes`, stored x runs down the model's input.
struct PictureMap {
  AxisMap x;
  AxisMap y;
  bool swap_axes = false;
};
/// Of a warped picture, this tells only which of the model's pixels are covered.
PictureMap picture_map(const Sampling& sampling);

/// For a warped picture: from a column and a row of the model's input to those of `source`, with their
/// fractions.
Homography warp_by_index(const Sampling& sampling);

/// For `Warp::as_mediapipe`. The bias is over a half by less than any blend is, so exact halves round up.
inline constexpr float kWarpSteps = 32;
inline constexpr float kWarpRoundingBias = 0.5F + 1.0F / 2048;

/// The bytes of one plane that hold a part of a frame.
struct PlaneRows {
  std::vector<size_t> components;  ///< those that lie in it
  const uint8_t* first = nullptr;
  ptrdiff_t row_stride = 0;
  size_t row_bytes = 0;
  int rows = 0;
};
/// The part is in the frame, and not empty. Reads no pixel.
std::vector<PlaneRows> planes_of(const Frame& frame, const Rect& part);

/// The value of the sample whose word starts at `word`.
int read_sample(const Component& component, const uint8_t* word);

/// Rows give red, green and blue in 0..255 from the components' values and a constant 1.
using ColourMatrix = std::array<std::array<float, 4>, 3>;
ColourMatrix colour_matrix(const Frame& frame);
/// The other way: rows give the components' values from red, green and blue.
ColourMatrix component_matrix(const Frame& frame);

/// Red's, green's and blue's shares of a grey model input.
inline constexpr std::array<float, 3> kGreyShares{0.299F, 0.587F, 0.114F};

}  // namespace sluice
