#pragma once

#include <string>

#include "elements/base/handles.hpp"

namespace sluice::run {

/// A frame as it left a camera's last stage, with its results.
struct Picture {
  gst::BufferPtr frame;
  gst::CapsPtr caps;
  bool blurred = false;  ///< an overlay stage hides parts of this camera's frames
};

/// The same in system memory. One that has to wait its turn must not keep a buffer of a decoder's pool.
Picture on_host(const Picture& picture);

/// With its results drawn, and at most `width` wide.
std::string to_jpeg(const Picture& picture, int width);

}  // namespace sluice::run
