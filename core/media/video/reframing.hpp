#pragma once

#include <optional>

#include "core/frame/frame.hpp"
#include "core/media/results/results.hpp"

namespace sluice {

/// What a crop, a flip or a scale with borders did to a picture: it was turned, then laid on `place` in the
/// new one. `place` reaches past the new picture's edges where that was cropped.
struct Reframing {
  Rect from;  ///< the old picture, with its corner at 0,0
  Rect to;    ///< the new one
  Box place;
  Orientation turn = Orientation::upright;

  /// The part of the box that is in the new picture; empty if none is.
  [[nodiscard]] std::optional<Box> of(const Box& box) const;
  /// Objects that were cropped away are dropped.
  void apply(FrameResults& results) const;
};

}  // namespace sluice
