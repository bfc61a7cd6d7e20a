#pragma once

#include "core/media/frame.hpp"
#include "core/media/results.hpp"

namespace sluice {

/// How a picture is fitted to a model's input. All but `stretch` keep its proportions.
enum class Resize : uint8_t {
  stretch,
  crop,                ///< fills the input; the middle is kept
  letterbox,           ///< all of it, centred between padding
  letterbox_top_left,  ///< all of it, with padding to the right or below
};

/// A box by its edges, in the pixels of a model's input.
struct Edges {
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;

  static Edges around(float x, float y, float width, float height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }
};

/// Shows `region`, clipped to the frame, upright to a model whose input is `width` by `height`.
Sampling fit_region(const Frame& frame, Rect region, Resize resize, int width, int height);

/// From the model's input back to the frame's stored pixels, clipped to the sampled region.
Box to_stored(const Edges& edges, const Sampling& sampling);
Keypoint to_stored(const Keypoint& point, const Sampling& sampling);

}  // namespace sluice
