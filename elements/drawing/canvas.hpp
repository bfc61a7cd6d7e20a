#pragma once

#include <array>
#include <cstdint>
#include <opencv2/core.hpp>
#include <span>

#include "core/frame/frame.hpp"

namespace sluice::drawing {

/// Red, green and blue.
using Colour = std::array<uint8_t, 3>;

/// Paints straight into the components of a frame that is mapped for writing, whatever its format.
/// Areas are in stored pixels and are clipped to the frame.
class Canvas {
 public:
  /// An opacity for each pixel of an area, row by row. If empty, all are opaque.
  using Coverage = std::span<const uint8_t>;

  explicit Canvas(const Frame& frame) : frame_(frame) {}

  /// Its width and height are 0 if none of `area` is in the frame.
  [[nodiscard]] Rect clip(const Rect& area) const;

  void fill(const Rect& area, Colour colour) const { paint(area, colour, {}); }
  void paint(const Rect& area, Colour colour, Coverage coverage) const;
  /// Blends a BGRA picture of the area's size. Black is the quickest.
  void paste(const Rect& area, const cv::Mat& picture) const;
  /// Keeps only the mean of each square of `grain` pixels, and shades smoothly between those.
  void blur(const Rect& area, int grain, Coverage coverage = {}) const;

 private:
  [[nodiscard]] std::span<const Component> components() const;

  Frame frame_;
};

}  // namespace sluice::drawing
