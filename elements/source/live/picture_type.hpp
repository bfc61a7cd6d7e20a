#pragma once

#include <optional>

#include "elements/base/handles.hpp"

namespace sluice::gst {

/// What an encoded picture means for a decoder that has not seen the ones before it.
struct PictureType {
  /// It needs no other picture.
  bool key = false;
  /// No later picture needs one from before it either, so a decoder has nothing to forget.
  bool resets = false;
  /// Intra refresh: a sweep starts here, and the picture is whole after this many more reference pictures.
  std::optional<unsigned> recovery = std::nullopt;
  bool reference = true;
  /// It repeats the parameter sets, as some encoders do at the start of a sweep that they do not announce.
  bool headers = false;
  /// Its H.264 frame number may be 0. A decoder that starts there sees no gap in the numbers, makes up no
  /// picture to refer to, and fails on this one.
  bool hides_gap = false;
};

/// H.264 and H.265 must be one access unit. The flags that GStreamer's
/// parsers give them will not do: the start of a sweep is called a key frame.
PictureType picture_type(GstBuffer* packet, const GstCaps* caps);

}  // namespace sluice::gst
