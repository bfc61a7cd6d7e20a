#pragma once

#include <functional>
#include <string>

#include "core/media/results/results.hpp"
#include "elements/base/handles.hpp"

namespace sluice::run {

/// A frame as it left a camera's last stage, with its results.
struct Picture {
  gst::BufferPtr frame;
  gst::CapsPtr caps;
  bool blurred = false;  ///< an overlay stage hides parts of this camera's frames
  /// Puts in a zone the counts to draw. Its own began again when the camera was last started.
  std::function<void(ZoneCount&)> recount;

  /// Its width and height.
  [[nodiscard]] std::pair<int, int> size() const;
};

/// The same in system memory. One that has to wait its turn must not keep a buffer of a decoder's pool.
Picture on_host(const Picture& picture);

/// As `on_host`, with only those results that may be drawn for others to see.
Picture for_drawing(const Picture& picture);

/// The box with some of its surroundings, and no results. It is small, and shares no memory with the frame.
Picture cut_out(const Picture& on_host, const Box& box);

/// At most `width` wide, and with `draws` its results drawn.
std::string to_jpeg(const Picture& picture, int width, bool draws = true);

/// The same picture, at most `width` wide.
std::string thumbnail_of(const std::string& jpeg, int width);

}  // namespace sluice::run
