#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace sluice {

/// Lays 8-bit RGBA over a background, in place, as a viewer shows a still picture. The background is white,
/// or black if all that the picture draws is so light that it would hardly show on white. Alpha is left as it
/// is. `premultiplied` says that the colours have been multiplied by it already.
inline void flatten_rgba(uint8_t* pixels, int width, int height, ptrdiff_t stride, bool premultiplied) {
  const auto each_pixel = [&](auto visit) {
    for (ptrdiff_t y = 0; y < height; ++y) {
      for (ptrdiff_t x = 0; x < width; ++x) visit(pixels + y * stride + 4 * x);
    }
  };
  const auto over = [&](int colour, int alpha, int background) {
    return std::min((colour * (premultiplied ? 255 : alpha) + background * (255 - alpha) + 127) / 255, 255);
  };
  int on_white = 0;  // the greatest contrast in luma with each background
  int on_black = 0;
  each_pixel([&](const uint8_t* pixel) {
    const int luma = (77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2]) >> 8;
    on_white = std::max(on_white, 255 - over(luma, pixel[3], 255));
    on_black = std::max(on_black, over(luma, pixel[3], 0));
  });
  constexpr int kLeastContrast = 64;
  const int background = on_white < kLeastContrast && on_black > on_white ? 0 : 255;
  each_pixel([&](uint8_t* pixel) {
    for (int channel = 0; channel < 3; ++channel)
      pixel[channel] = static_cast<uint8_t>(over(pixel[channel], pixel[3], background));
  });
}

}  // namespace sluice
