#pragma once

#include "core/media/video/recipe/picture_input.hpp"

namespace sluice {

/// How a model sees an object, or why it cannot.
struct ObjectView {
  std::optional<Sampling> picture;
  std::string problem;  ///< a sentence for the user
  /// What else it might be: a line of text upside down, if that is in doubt, or a face that is tilted further
  /// than its keypoints say, as detectors often leave one.
  std::vector<Sampling> alternatives;
};

/// Follows the description's [crop]. Gives neither a picture nor a problem where that comes to the object's
/// upright box. A line of text may be up to `widest` pixels wide.
ObjectView crop_object(const PictureInput& input, int widest, const Frame& frame, const Object& object);

}  // namespace sluice
