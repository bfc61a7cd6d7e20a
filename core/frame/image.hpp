#pragma once

#include <memory>

#include "core/frame/frame.hpp"

namespace sluice {

/// Pixels of 8-bit RGB. Copies share them.
struct Image {
  int width = 0;
  int height = 0;
  ptrdiff_t stride = 0;
  std::shared_ptr<uint8_t> pixels;
  Orientation orientation = Orientation::upright;

  /// Black, with no padding between the rows.
  static Image blank(int width, int height);
  /// A copy of a frame's pixels as they are stored, with no padding between the rows.
  static Image of(const Frame& frame);

  [[nodiscard]] Frame frame() const;
  /// A turned copy, unless it is upright already.
  [[nodiscard]] Image upright() const;
};

}  // namespace sluice
