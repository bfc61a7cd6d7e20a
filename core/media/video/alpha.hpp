#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/media/results/results.hpp"

namespace sluice {

/// A picture's alpha samples, of one byte each.
struct AlphaPlane {
  uint8_t* data = nullptr;
  ptrdiff_t row_stride = 0;
  int pixel_stride = 1;
  int width = 0;
  int height = 0;
};

/// Sets each sample to the highest of the masks there, interpolated; 0 where there is none.
void paint_alpha(std::span<const Mask> masks, const AlphaPlane& plane);

}  // namespace sluice
