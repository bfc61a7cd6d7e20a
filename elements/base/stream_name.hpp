#pragma once

#include <optional>

#include "elements/base/handles.hpp"

namespace sluice::gst {

inline constexpr const char* kStreamNameEvent = "sluice-stream";

/// Tells the elements downstream what a source's stream is called.
inline EventPtr stream_name_event(const std::string& name) {
  return EventPtr(gst_event_new_custom(
      GST_EVENT_CUSTOM_DOWNSTREAM_STICKY,
      gst_structure_new(kStreamNameEvent, "name", G_TYPE_STRING, name.c_str(), nullptr)));
}

inline std::optional<std::string> stream_name_in(GstEvent* event) {
  if (gst_event_has_name(event, kStreamNameEvent) == FALSE) return std::nullopt;
  const gchar* name = gst_structure_get_string(gst_event_get_structure(event), "name");
  return name != nullptr ? std::optional<std::string>(name) : std::nullopt;
}

}  // namespace sluice::gst
