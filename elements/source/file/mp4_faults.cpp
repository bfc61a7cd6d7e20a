#include "elements/source/file/mp4_faults.hpp"

#include <gst/video/video.h>

#include "core/base/bytes.hpp"
#include "elements/base/probe.hpp"
#include "elements/base/stock_video.hpp"
#include "elements/source/plumbing.hpp"
#include "elements/source/signal.hpp"

namespace sluice::gst {
namespace {

/// The demuxer adds the time that an edit list skips to its position, and stops when that passes the movie's
/// duration. With none, each track plays to the end of its own edits.
void hide_duration(GstPadProbeInfo* info, std::atomic<gint64>& duration) {
  const std::string bytes = bytes_in(GST_PAD_PROBE_INFO_BUFFER(info));
  const size_t type = bytes.find("mvhd");
  if (type == std::string::npos || type < 4) return;
  const size_t wide = byte_at(bytes, type + 4) == 1 ? 8 : 4;  // by its version
  const size_t field = type + 12 + 2 * wide;
  if (big_endian(bytes, type - 4, 4) != 96 + 3 * wide || field + wide > bytes.size()) return;
  if (const uint64_t scale = big_endian(bytes, field - 4, 4); scale > 0)
    duration = static_cast<gint64>(gst_util_uint64_scale(big_endian(bytes, field, wide), GST_SECOND, scale));
  gst_buffer_memset(writable_buffer(info), field, 0, wide);
}

/// The demuxer misreads the colour box's range, and QuickTime's has none. The decoder reads the stream's own.
GstPadProbeReturn leave_range_open(GstPad* /*pad*/, GstPadProbeInfo* info) {
  if (GST_EVENT_TYPE(info->data) != GST_EVENT_CAPS) return GST_PAD_PROBE_OK;
  const CapsPtr caps(gst_caps_copy(caps_in(GST_EVENT_CAST(info->data))));
  const char* stated = gst_structure_get_string(gst_caps_get_structure(caps.get(), 0), "colorimetry");
  GstVideoColorimetry colours{};
  if (stated == nullptr || media_type(caps.get()) == "video/x-raw" ||
      gst_video_colorimetry_from_string(&colours, stated) == FALSE)
    return GST_PAD_PROBE_OK;
  colours.range = GST_VIDEO_COLOR_RANGE_UNKNOWN;
  set_colorimetry(caps.get(), colours);
  replace_probed(info, gst_event_new_caps(caps.get()));
  return GST_PAD_PROBE_OK;
}

}  // namespace

void mend_mp4_demuxer(GstElement* demuxer, std::atomic<gint64>& duration) {
  const PadPtr sink(gst_element_get_static_pad(demuxer, "sink"));
  add_pad_probe(sink.get(), GST_PAD_PROBE_TYPE_BUFFER, [&duration](GstPad* pad, GstPadProbeInfo* info) {
    // The header may be read twice, but not once there are tracks.
    if (GST_PAD_PARENT(pad)->numsrcpads > 0) return GST_PAD_PROBE_REMOVE;
    hide_duration(info, duration);
    return GST_PAD_PROBE_OK;
  });
  connect_signal(demuxer, "pad-added", [](GstPad* pad) {
    if (g_str_has_prefix(GST_PAD_NAME(pad), "video"))
      add_pad_probe(pad, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, leave_range_open);
  });
}

}  // namespace sluice::gst
