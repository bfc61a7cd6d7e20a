#pragma once

#include <functional>

#include "elements/base/element.hpp"

namespace sluice::gst {

using Probe = std::function<GstPadProbeReturn(GstPad*, GstPadProbeInfo*)>;

/// `types` is a mask of GstPadProbeType. If the probe throws, the pad's element posts the error and the data
/// is dropped.
inline gulong add_pad_probe(GstPad* pad, unsigned types, Probe probe) {
  const auto call = [](GstPad* probed, GstPadProbeInfo* info, gpointer data) {
    GstPadProbeReturn answer = GST_PAD_PROBE_DROP;
    guarded(GST_PAD_PARENT(probed), [&] { answer = (*static_cast<Probe*>(data))(probed, info); });
    return answer;
  };
  return gst_pad_add_probe(pad, static_cast<GstPadProbeType>(types), call, new Probe(std::move(probe)),
                           [](gpointer data) { delete static_cast<Probe*>(data); });
}

/// Calls `action` when the end of the stream reaches the pad, before that is passed on.
inline gulong on_eos(GstPad* pad, std::function<void()> action) {
  return add_pad_probe(pad, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                       [action = std::move(action)](GstPad* /*pad*/, GstPadProbeInfo* info) {
                         if (GST_EVENT_TYPE(info->data) == GST_EVENT_EOS) action();
                         return GST_PAD_PROBE_OK;
                       });
}

/// From now on only events pass the pad.
inline void drop_buffers(GstPad* pad) {
  add_pad_probe(pad, GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_BUFFER_LIST,
                [](GstPad* /*pad*/, GstPadProbeInfo* /*info*/) { return GST_PAD_PROBE_DROP; });
}

/// The buffer that the probe was called for, which it may now change.
inline GstBuffer* writable_buffer(GstPadProbeInfo* info) {
  info->data = gst_buffer_make_writable(GST_PAD_PROBE_INFO_BUFFER(info));
  return GST_PAD_PROBE_INFO_BUFFER(info);
}

/// Null if the probe was called for something else.
inline GstEvent* probed_event(GstPadProbeInfo* info) {
  return GST_IS_EVENT(info->data) ? GST_EVENT_CAST(info->data) : nullptr;
}

/// Makes `data`, a buffer or an event, go on in place of what the probe was called for.
inline void replace_probed(GstPadProbeInfo* info, gpointer data) {
  gst_mini_object_unref(GST_MINI_OBJECT_CAST(info->data));
  info->data = data;
}

/// The name of the factory that made an element, such as "filesrc"; empty if none did.
inline std::string_view factory_name(GstElement* element) {
  GstElementFactory* factory = gst_element_get_factory(element);
  return factory != nullptr ? GST_OBJECT_NAME(factory) : "";
}

/// Whether a factory made the element, and is of this GstElementFactoryListType.
inline bool is_of_type(GstElement* element, GstElementFactoryListType type) {
  GstElementFactory* factory = gst_element_get_factory(element);
  return factory != nullptr && gst_element_factory_list_is_type(factory, type) != FALSE;
}

}  // namespace sluice::gst
