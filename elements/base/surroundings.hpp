#pragma once

#include <optional>

#include "elements/base/handles.hpp"

// What an element asks about its place in a pipeline.

namespace sluice::gst {

/// The outermost bin around an element, or else the element itself.
inline ObjectPtr<GstObject> top_of(GstElement* element) {
  ObjectPtr<GstObject> top(GST_OBJECT(gst_object_ref(element)));
  while (GstObject* parent = gst_object_get_parent(top.get())) top.reset(parent);
  return top;
}

/// Empty if upstream cannot say yet.
inline std::optional<bool> is_fed_live(GstPad* sink) {
  const QueryPtr query(gst_query_new_latency());
  if (gst_pad_peer_query(sink, query.get()) == FALSE) return std::nullopt;
  gboolean live = FALSE;
  gst_query_parse_latency(query.get(), &live, nullptr, nullptr);
  return live != FALSE;
}

/// Seconds of stream time: the position that a player shows and seeks to, whatever offset the container has.
inline std::optional<double> stream_seconds(const GstSegment& segment, GstClockTime time) {
  if (!GST_CLOCK_TIME_IS_VALID(time)) return std::nullopt;
  const int sign = segment.format == GST_FORMAT_TIME
                       ? gst_segment_to_stream_time_full(&segment, GST_FORMAT_TIME, time, &time)
                       : 1;
  if (sign == 0) return std::nullopt;
  return sign * static_cast<double>(time) / GST_SECOND;
}

}  // namespace sluice::gst
