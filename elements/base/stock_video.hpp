#pragma once

#include <gst/video/video.h>

#include <cstdint>
#include <optional>

#include "elements/base/handles.hpp"

// Some of GStreamer's own elements say things of their video that are not so, or not all.

namespace sluice::gst {

/// Puts right the events that reach a sink pad:
/// - An orientation tag that an element upstream has already applied becomes `rotate-0`. Before GStreamer
///   1.24, videoflip leaves it as it was.
/// - Caps that come unchanged from a decoder of still pictures are marked, for `picture_source`.
void correct_stock_video(GstPad* sink);

/// Empty unless the event has an orientation tag.
inline std::optional<GstVideoOrientationMethod> orientation_in(GstEvent* event) {
  if (GST_EVENT_TYPE(event) != GST_EVENT_TAG) return std::nullopt;
  GstTagList* tags = nullptr;
  gst_event_parse_tag(event, &tags);
  GstVideoOrientationMethod method{};
  return gst_video_orientation_from_tag(tags, &method) != FALSE ? std::optional(method) : std::nullopt;
}

enum class PictureSource : uint8_t {
  none,     ///< video, or a picture that has been converted since
  decoder,  ///< its alpha is transparency, under which the colours mean nothing
  garbled,  ///< GStreamer 1.22's pngdec writes 16-bit colour one sample late, and in two different orders
};

inline GQuark picture_source_key() { return g_quark_from_static_string("sluice-picture-source"); }

/// Of a caps event that has passed such a pad.
inline PictureSource picture_source(GstEvent* caps) {
  return static_cast<PictureSource>(
      GPOINTER_TO_INT(gst_mini_object_get_qdata(GST_MINI_OBJECT(caps), picture_source_key())));
}

/// Of writable caps.
void set_colorimetry(GstCaps* caps, const GstVideoColorimetry& colours);

/// Decoders give colours that state a range and no matrix. GStreamer then drops the range of YUV too, and
/// converts grey as if it were RGB. This gives the same caps with the default matrix and the stated range.
CapsPtr with_colour_matrix(GstCaps* caps);

}  // namespace sluice::gst
