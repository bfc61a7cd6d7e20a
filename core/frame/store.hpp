#pragma once

#include "core/frame/sample.hpp"

namespace sluice {

/// Three values for each pixel of a picture. Strides are in floats, and the pixels' is 1 or 3.
struct FloatPixels {
  std::array<const float*, 3> data{};  ///< with a stride of 3, each follows the last
  ptrdiff_t row_stride = 0;
  int pixel_stride = 1;
  ColourMatrix to_rgb{};  ///< gives levels, which are clamped to 0..255
};

/// Sampling in reverse: writes pixels into `area` of a frame that is mapped for writing. Subsampled chroma is
/// the mean of its pixels, so the area starts on even ones. False if a value was not finite.
///
/// The frame has 8 bits a sample. It is planar, semi-planar, or RGB of 3 or 4 bytes in either order; a fourth
/// byte comes last, and becomes 255.
bool store_pixels(const FloatPixels& pixels, const Frame& frame, const Rect& area);

}  // namespace sluice
