#pragma once

#include <array>
#include <string_view>

#include "core/media/description.hpp"
#include "core/media/geometry.hpp"
#include "core/passes/specialisation.hpp"

namespace sluice {

/// How a model wants its pictures: the [input] table of its description, applied to its one input.
struct PictureInput {
  FrameInput frames;
  Resize resize = Resize::stretch;

  [[nodiscard]] int width() const { return static_cast<int>(frames.sample.width); }
  [[nodiscard]] int height() const { return static_cast<int>(frames.sample.height); }
  [[nodiscard]] int64_t batch() const { return frames.sample.batch; }
  [[nodiscard]] Specialisation specialisation(int64_t pictures) const;
};

inline constexpr std::array<std::string_view, 9> kPictureInputKeys{
    "input.layout", "input.width", "input.height", "input.channels", "input.resize",
    "input.pad",    "input.range", "input.mean",   "input.std"};

/// Sizes that `input` fixes are kept, and an open batch axis is 1. Throws Misfit if it takes no picture.
PictureInput read_picture_input(Description& description, const Declared& input);

}  // namespace sluice
