#pragma once

#include <gst/gst.h>

#include <atomic>

namespace sluice::gst {

/// Keeps GStreamer 1.22's qtdemux from ending a trimmed file early, and from calling full-range video
/// limited. It then does not know the file's duration, so `duration` gets that, and must outlive the
/// streaming.
void mend_mp4_demuxer(GstElement* demuxer, std::atomic<gint64>& duration);

}  // namespace sluice::gst
