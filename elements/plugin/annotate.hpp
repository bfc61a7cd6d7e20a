#pragma once

#include <functional>
#include <span>
#include <string>

#include "core/media/frame.hpp"
#include "core/media/results.hpp"

namespace sluice::gst {

/// Gives the printable ASCII to write on an object.
using Captioner = std::function<std::string(const Object&)>;

/// Draws the boxes, keypoints and captions of objects and their children on a frame that is mapped for
/// writing. Sizes follow the frame's, and captions read upright once the frame is shown upright.
void annotate(const Frame& frame, std::span<const Object> objects, const Captioner& caption_of);

}  // namespace sluice::gst
