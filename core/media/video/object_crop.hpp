#pragma once

#include "core/media/video/recipe/picture_input.hpp"

namespace sluice {

/// How a model sees an object, or why it cannot.
struct ObjectView {
  std::optional<Sampling> picture;
  std::string problem;                  ///< a sentence for the user
  std::optional<Sampling> upside_down;  ///< if it is in doubt which way up the object is
};

/// Follows the description's [crop]. Gives neither a picture nor a problem where that comes to the object's
/// upright box. A line of text may be up to `widest` pixels wide.
ObjectView crop_object(const PictureInput& input, int widest, const Frame& frame, const Object& object);

}  // namespace sluice
