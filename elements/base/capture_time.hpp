#pragma once

#include <chrono>
#include <optional>

#include "elements/base/handles.hpp"

namespace sluice::gst {

using UtcTime = std::chrono::system_clock::time_point;

inline CapsPtr capture_reference() {
  static GstStaticCaps caps = GST_STATIC_CAPS("timestamp/x-unix");
  return CapsPtr(gst_static_caps_get(&caps));
}

/// The buffer must be writable.
inline void set_capture_time(GstBuffer* buffer, UtcTime time) {
  gst_buffer_add_reference_timestamp_meta(buffer, capture_reference().get(),
                                          std::chrono::nanoseconds(time.time_since_epoch()).count(),
                                          GST_CLOCK_TIME_NONE);
}

/// When a live buffer came from the camera, if its source said so.
inline std::optional<UtcTime> capture_time(GstBuffer* buffer) {
  const GstReferenceTimestampMeta* meta =
      gst_buffer_get_reference_timestamp_meta(buffer, capture_reference().get());
  if (meta == nullptr || meta->timestamp > G_MAXINT64) return std::nullopt;
  return UtcTime(std::chrono::duration_cast<UtcTime::duration>(std::chrono::nanoseconds(meta->timestamp)));
}

}  // namespace sluice::gst
