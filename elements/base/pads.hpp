#pragma once

#include <vector>

#include "elements/base/handles.hpp"

// GStreamer's lists of pads, elements and events, as vectors.

namespace sluice::gst {

/// Takes an iterator of pads or of elements, which may be null. Starts again if the list changes meanwhile.
template <class Object>
std::vector<ObjectPtr<Object>> items_of(GstIterator* iterator) {
  std::vector<ObjectPtr<Object>> items;
  if (iterator == nullptr) return items;
  const auto add = [](const GValue* item, gpointer list) noexcept {
    static_cast<decltype(items)*>(list)->emplace_back(static_cast<Object*>(g_value_dup_object(item)));
  };
  while (gst_iterator_foreach(iterator, add, &items) == GST_ITERATOR_RESYNC) {
    items.clear();
    gst_iterator_resync(iterator);
  }
  gst_iterator_free(iterator);
  return items;
}

/// The pads on the other side of its element that this one feeds, or is fed by.
inline std::vector<PadPtr> internal_links(GstPad* pad) {
  return items_of<GstPad>(gst_pad_iterate_internal_links(pad));
}

/// A pad keeps several events of some types: tags of each scope, and custom events of each name.
inline std::vector<EventPtr> sticky_events(GstPad* pad, GstEventType type) {
  std::vector<EventPtr> events;
  while (GstEvent* event = gst_pad_get_sticky_event(pad, type, static_cast<guint>(events.size())))
    events.emplace_back(event);
  return events;
}

}  // namespace sluice::gst
