// An Element's pads, whose callbacks become its hooks.

#include "elements/base/element.hpp"

#include "elements/base/audio_endings.hpp"
#include "elements/base/filler.hpp"
#include "elements/base/memory_kinds.hpp"
#include "elements/base/stock_video.hpp"

namespace sluice::gst {
namespace {

Element& owner_of(GstPad* pad) { return *static_cast<Element*>(gst_pad_get_element_private(pad)); }

GstFlowReturn on_chain(GstPad* pad, GstObject* /*parent*/, GstBuffer* buffer) {
  Element& self = owner_of(pad);
  GST_CAT_LOG_OBJECT(self.debug_category(), pad, "%" GST_PTR_FORMAT, static_cast<void*>(buffer));
  GstFlowReturn flow = GST_FLOW_ERROR;
  self.guarded([&] { flow = self.chain(BufferPtr(buffer)); });
  return flow;
}

/// Only caps are logged whole: other events, such as tags, may hold an address with its login.
void log_event(GstPad* pad, GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) {
    GST_CAT_INFO_OBJECT(owner_of(pad).debug_category(), pad, "caps %" GST_PTR_FORMAT,
                        static_cast<void*>(caps_in(event)));
  } else {
    GST_CAT_DEBUG_OBJECT(owner_of(pad).debug_category(), pad, "%s event", GST_EVENT_TYPE_NAME(event));
  }
}

/// An event refused because the element is shutting down must not look like a failure: the source pad stops
/// first, and upstream would post an error.
GstFlowReturn on_sink_event(GstPad* pad, GstObject* /*parent*/, GstEvent* event) {
  Element& self = owner_of(pad);
  log_event(pad, event);
  const bool caps = GST_EVENT_TYPE(event) == GST_EVENT_CAPS;
  bool handled = false;
  self.guarded([&] { handled = self.sink_event(EventPtr(event)); });
  if (handled) return GST_FLOW_OK;
  if (self.source_is_flushing()) return GST_FLOW_FLUSHING;
  return caps ? GST_FLOW_NOT_NEGOTIATED : GST_FLOW_ERROR;
}

gboolean on_source_event(GstPad* pad, GstObject* /*parent*/, GstEvent* event) {
  bool handled = false;
  owner_of(pad).guarded([&] { handled = owner_of(pad).source_event(EventPtr(event)); });
  return handled ? TRUE : FALSE;
}

template <bool (Element::*kHook)(GstQuery*)>
gboolean on_query(GstPad* pad, GstObject* /*parent*/, GstQuery* query) {
  bool answered = false;
  owner_of(pad).guarded([&] { answered = (owner_of(pad).*kHook)(query); });
  return answered ? TRUE : FALSE;
}

gboolean on_activate(GstPad* pad, GstObject* parent, GstPadMode mode, gboolean active) {
  if (mode != GST_PAD_MODE_PUSH) return FALSE;
  if (parent == nullptr) return TRUE;
  return owner_of(pad).guarded([&] { owner_of(pad).set_active(active != FALSE); }) ? TRUE : FALSE;
}

}  // namespace

Element::Element(GstElement* element)
    : element_(element), sink_pad_(make_pad("sink")), source_pad_(make_pad("src")) {
  gst_pad_set_chain_function(sink_pad_, on_chain);
  gst_pad_set_event_full_function(sink_pad_, on_sink_event);
  gst_pad_set_query_function(sink_pad_, on_query<&Element::sink_query>);
  gst_pad_set_event_function(source_pad_, on_source_event);
  gst_pad_set_query_function(source_pad_, on_query<&Element::source_query>);
  gst_pad_set_activatemode_function(source_pad_, on_activate);
  pass_filler_as_gaps(sink_pad_, source_pad_);
  correct_stock_video(sink_pad_);
  receive_audio_endings(sink_pad_);
  send_audio_endings(source_pad_);
  gst_element_add_pad(element, sink_pad_);
  gst_element_add_pad(element, source_pad_);
}

Element::~Element() {
  for (GValue& value : values_) g_value_unset(&value);
}

GstPad* Element::make_pad(const char* name) {
  GstPad* pad = gst_pad_new_from_template(gst_element_get_pad_template(element_, name), name);
  gst_pad_set_element_private(pad, this);
  if (is_in_place()) GST_OBJECT_FLAG_SET(pad, GST_PAD_FLAG_PROXY_CAPS | GST_PAD_FLAG_PROXY_ALLOCATION);
  return pad;
}

bool Element::source_is_flushing() const {
  GST_OBJECT_LOCK(source_pad_);
  const bool flushing = GST_PAD_IS_FLUSHING(source_pad_);
  GST_OBJECT_UNLOCK(source_pad_);
  return flushing;
}

bool Element::sink_event(EventPtr event) { return gst_pad_push_event(source_pad_, event.release()) != FALSE; }

bool Element::source_event(EventPtr event) { return gst_pad_push_event(sink_pad_, event.release()) != FALSE; }

CapsPtr Element::transform_caps(GstPadDirection /*direction*/, GstCaps* caps) const {
  return CapsPtr(gst_caps_ref(caps));
}

bool Element::answer(GstPad* pad, GstQuery* query) const {
  if (gst_pad_query_default(pad, GST_OBJECT(element_), query) == FALSE) return false;
  if (GST_QUERY_TYPE(query) != GST_QUERY_CAPS) return true;
  GstPad* other = pad == sink_pad_ ? source_pad_ : sink_pad_;
  GstCaps* allowed = nullptr;  // by the query's filter, the pad's template and, in place, the far peer
  gst_query_parse_caps_result(query, &allowed);
  CapsPtr caps;
  if (is_in_place()) {
    caps = transform_caps(GST_PAD_DIRECTION(other), allowed);
  } else {
    const CapsPtr far(gst_pad_peer_query_caps(other, CapsPtr(gst_pad_get_pad_template_caps(other)).get()));
    caps = intersect(allowed, transform_caps(GST_PAD_DIRECTION(other), far.get()).get());
  }
  // A decoder takes a device's memory if that is offered at all. So where a neighbour might misread it, it is
  // offered only to one who has nothing else.
  GstCaps* filter = nullptr;
  gst_query_parse_caps(query, &filter);
  if (pad == sink_pad_ && filter != nullptr &&
      gst_caps_is_empty(part_in_device_memory(caps.get()).get()) == FALSE) {
    CapsPtr on_host = part_in_system_memory(caps.get());
    if (gst_caps_is_empty(on_host.get()) == FALSE &&
        (may_misread_device_memory(source_pad_) || may_misread_device_memory(sink_pad_)))
      caps = std::move(on_host);
  }
  gst_query_set_caps_result(query, caps.get());
  return true;
}

bool Element::sink_query(GstQuery* query) { return answer(sink_pad_, query); }

bool Element::source_query(GstQuery* query) { return answer(source_pad_, query); }

}  // namespace sluice::gst
