#pragma once

#include <optional>

#include "core/compiler/specialisation.hpp"
#include "core/media/descriptions/description.hpp"

namespace sluice {

/// The frames that a model takes at once, oldest first: the [clip] table of its description. They lie along
/// an axis of their own, or in inputs of their own, or else side by side as channels.
struct Clip {
  int frames = 1;
  int stride = 1;  ///< from each to the next, in the stream's frames
  std::optional<size_t> time_axis;

  /// The input's shape, from that for one picture.
  [[nodiscard]] Shape shape_from(Shape picture, const FrameInput& fed) const;
};

/// `shape` is the input's, and becomes that for one picture. `rivals` are the model's other inputs of the
/// same type. Tells `fed`, which must know whether channels come last, how to arrange the frames.
Clip read_clip(Description& description, std::optional<size_t> time_axis, std::span<const uint32_t> rivals,
               Shape& shape, FrameInput& fed);

}  // namespace sluice
