#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/media/frame.hpp"

namespace sluice::gst {

/// Red, green and blue.
using Colour = std::array<uint8_t, 3>;

/// Paints straight into the components of a frame that is mapped for writing, whatever its format.
/// Areas are in stored pixels and are clipped to the frame.
class Canvas {
 public:
  explicit Canvas(const Frame& frame) : frame_(frame) {}

  void fill(const Rect& area, Colour colour) const { paint(area, colour, {}); }
  /// `coverage` holds an opacity for each pixel of `area`, row by row; if empty, all are opaque.
  void paint(const Rect& area, Colour colour, std::span<const uint8_t> coverage) const;

 private:
  Frame frame_;
};

}  // namespace sluice::gst
