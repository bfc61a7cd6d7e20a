#pragma once

#include <gst/gst.h>

#include <memory>
#include <string>

namespace sluice::gst {

struct Unref {
  void operator()(void* object) const { gst_mini_object_unref(static_cast<GstMiniObject*>(object)); }
};

struct ObjectUnref {
  void operator()(void* object) const { g_object_unref(object); }
};

template <class Object>
using ObjectPtr = std::unique_ptr<Object, ObjectUnref>;
using PadPtr = ObjectPtr<GstPad>;
using BufferPtr = std::unique_ptr<GstBuffer, Unref>;
using CapsPtr = std::unique_ptr<GstCaps, Unref>;
using EventPtr = std::unique_ptr<GstEvent, Unref>;
using QueryPtr = std::unique_ptr<GstQuery, Unref>;

/// Its metadata may be changed. Pixels that are shared stay so until they are mapped for writing.
inline BufferPtr writable(BufferPtr buffer) { return BufferPtr(gst_buffer_make_writable(buffer.release())); }

/// Of a caps event, and valid as long as that.
inline GstCaps* caps_in(GstEvent* event) {
  GstCaps* caps = nullptr;
  gst_event_parse_caps(event, &caps);
  return caps;
}

/// What both allow, in the order of `preferred`.
inline CapsPtr intersect(GstCaps* preferred, GstCaps* other) {
  return CapsPtr(gst_caps_intersect_full(preferred, other, GST_CAPS_INTERSECT_FIRST));
}

/// Frees a string that GLib allocated. Null gives an empty string.
inline std::string take_string(gchar* text) {
  const std::unique_ptr<gchar, decltype(&g_free)> owner(text, g_free);
  return text != nullptr ? text : "";
}

/// With U+FFFD for what is not UTF-8.
inline std::string valid_utf8(const std::string& text) {
  return take_string(g_utf8_make_valid(text.data(), std::ssize(text)));
}

}  // namespace sluice::gst
