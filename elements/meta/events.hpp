#pragma once

#include <gst/gst.h>

#include "core/media/results/audio_results.hpp"
#include "core/media/results/results.hpp"

// Events as the C API gives them and the bus carries them. Inline, since the elements and the metadata
// library both make them.

namespace sluice {

inline constexpr const char* kEventStructure = "sluice-event";

/// A structure's strings must be UTF-8, and a label from another maker's region need not be.
inline void set_text(GstStructure* structure, const char* field, const std::string& text) {
  GValue value{};
  g_value_take_string(g_value_init(&value, G_TYPE_STRING), g_utf8_make_valid(text.c_str(), -1));
  gst_structure_take_value(structure, field, &value);
}

inline GstStructure* structure_of(const ZoneEvent& event) {
  GstStructure* fields =
      gst_structure_new(kEventStructure, "track", G_TYPE_UINT64, guint64{event.track}, nullptr);
  set_text(fields, "type", event.type);
  set_text(fields, "zone", event.zone);
  set_text(fields, "label", event.label);
  if (!event.direction.empty()) set_text(fields, "direction", event.direction);
  if (event.seconds) gst_structure_set(fields, "seconds", G_TYPE_DOUBLE, *event.seconds, nullptr);
  if (event.ago > 0) gst_structure_set(fields, "ago", G_TYPE_DOUBLE, event.ago, nullptr);
  if (!event.reason.empty()) set_text(fields, "reason", event.reason);
  if (event.count) gst_structure_set(fields, "count", G_TYPE_UINT64, guint64{*event.count}, nullptr);
  return fields;
}

inline GstStructure* structure_of(const AudioEvent& event) {
  GstStructure* fields =
      gst_structure_new(kEventStructure, "start", G_TYPE_DOUBLE, event.start, "end", G_TYPE_DOUBLE, event.end,
                        "confidence", G_TYPE_DOUBLE, double{event.confidence}, nullptr);
  set_text(fields, "type", event.type);
  if (!event.text.empty()) set_text(fields, "text", event.text);
  if (!event.language.empty()) set_text(fields, "language", event.language);
  return fields;
}

}  // namespace sluice
