#pragma once

#include "elements/base/pads.hpp"
#include "elements/base/stream_name.hpp"
#include "elements/meta/events.hpp"

namespace sluice::gst {

/// Posts a ZoneEvent or an AudioEvent as a message of the element that owns `sink_pad`. `seconds` is stream
/// time.
template <class Event>
void post_event(GstPad* sink_pad, const Event& event, std::optional<double> seconds) {
  GstStructure* fields = structure_of(event);
  if (seconds) gst_structure_set(fields, "pts", G_TYPE_DOUBLE, *seconds, nullptr);
  for (const EventPtr& sticky : sticky_events(sink_pad, GST_EVENT_CUSTOM_DOWNSTREAM_STICKY)) {
    if (const auto name = stream_name_in(sticky.get())) set_text(fields, "stream", *name);
  }
  GstElement* element = GST_PAD_PARENT(sink_pad);
  gst_element_post_message(element, gst_message_new_element(GST_OBJECT(element), fields));
}

}  // namespace sluice::gst
