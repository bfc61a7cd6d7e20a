#include "elements/base/text_pad.hpp"

#include <algorithm>

namespace sluice::gst {
namespace {

TextPad& owner_of(GstPad* pad) { return *static_cast<TextPad*>(gst_pad_get_element_private(pad)); }

}  // namespace

CapsPtr text_caps() { return CapsPtr(gst_caps_from_string("text/x-raw,format=utf8")); }

TextPad::TextPad(GstPadTemplate* pad_template, GstPad* sink)
    : pad_(GST_PAD(gst_object_ref_sink(gst_pad_new_from_template(pad_template, "text")))),
      sink_(GST_PAD(gst_object_ref(sink))) {
  gst_pad_set_element_private(pad(), this);
  gst_pad_use_fixed_caps(pad());
  gst_pad_set_activatemode_function(
      pad(), [](GstPad* pad, GstObject* /*parent*/, GstPadMode mode, gboolean active) -> gboolean {
        if (mode != GST_PAD_MODE_PUSH) return FALSE;
        owner_of(pad).set_flushing(active == FALSE);
        if (active == FALSE) gst_pad_stop_task(pad);
        return TRUE;
      });
  // What a subtitle sink says of lateness or formats is nothing to the audio.
  gst_pad_set_event_function(pad(), [](GstPad* pad, GstObject* /*parent*/, GstEvent* event) -> gboolean {
    if (GST_EVENT_TYPE(event) == GST_EVENT_SEEK) return gst_pad_push_event(owner_of(pad).sink_.get(), event);
    gst_event_unref(event);
    return TRUE;
  });
}

TextPad::~TextPad() { gst_pad_set_active(pad(), FALSE); }

void TextPad::set_flushing(bool flushing) {
  {
    const std::scoped_lock lock(mutex_);
    flushing_ = flushing;
    items_.clear();
    position_ = GST_CLOCK_TIME_NONE;
  }
  changed_.notify_all();
  if (flushing) return;
  gst_pad_start_task(
      pad(), [](gpointer self) { static_cast<TextPad*>(self)->send_next(); }, this, nullptr);
}

void TextPad::enqueue(Item item) {
  if (flushing_) return;
  items_.push_back(std::move(item));
  changed_.notify_all();
}

void TextPad::mirror(GstEvent* event) {
  const GstEventType type = GST_EVENT_TYPE(event);
  if (type == GST_EVENT_FLUSH_START || type == GST_EVENT_FLUSH_STOP) {
    if (gst_pad_is_active(pad()) == FALSE) return;
    if (type == GST_EVENT_FLUSH_START) gst_pad_push_event(pad(), gst_event_ref(event));
    set_flushing(true);
    gst_pad_pause_task(pad());
    if (type == GST_EVENT_FLUSH_START) return;
    gst_pad_push_event(pad(), gst_event_ref(event));
    set_flushing(false);
    // The flush may have dropped what was to begin the stream.
    if (const EventPtr start(gst_pad_get_sticky_event(sink_.get(), GST_EVENT_STREAM_START, 0));
        start && gst_pad_has_current_caps(pad()) == FALSE)
      mirror(start.get());
    return;
  }
  if (type == GST_EVENT_GAP) {
    GstClockTime start = 0;
    GstClockTime length = 0;
    gst_event_parse_gap(event, &start, &length);
    return advance(start + (GST_CLOCK_TIME_IS_VALID(length) ? length : 0));
  }

  const std::scoped_lock lock(mutex_);
  if (type == GST_EVENT_STREAM_START) {
    const gchar* id = nullptr;
    gst_event_parse_stream_start(event, &id);
    EventPtr start(gst_event_new_stream_start((std::string(id) + "/text").c_str()));
    gst_event_set_stream_flags(start.get(), GST_STREAM_FLAG_SPARSE);
    if (guint group = 0; gst_event_parse_group_id(event, &group) != FALSE)
      gst_event_set_group_id(start.get(), group);
    enqueue(std::move(start));
    enqueue(EventPtr(gst_event_new_caps(text_caps().get())));
  } else if (type == GST_EVENT_SEGMENT || type == GST_EVENT_SEGMENT_DONE || type == GST_EVENT_EOS) {
    enqueue(EventPtr(gst_event_ref(event)));
  }
  if (type == GST_EVENT_SEGMENT) {
    const GstSegment* segment = nullptr;
    gst_event_parse_segment(event, &segment);
    position_ = segment->format == GST_FORMAT_TIME ? segment->start : 0;
    is_marked_ = false;
  }
}

void TextPad::add(std::string text, GstClockTime start, GstClockTime end) {
  // Stock encoders write the text as it is, where an arrow would start another cue.
  for (size_t at = 0; (at = text.find("-->", at)) != std::string::npos;) text.replace(at, 3, "\u2192");
  advance(start);
  const std::scoped_lock lock(mutex_);
  if (!GST_CLOCK_TIME_IS_VALID(position_)) return;
  BufferPtr cue(gst_buffer_new_memdup(text.data(), text.size()));
  cue->pts = std::max(start, position_);
  position_ = std::max(end, cue->pts + GST_MSECOND);
  cue->duration = position_ - cue->pts;
  enqueue(std::move(cue));
  is_marked_ = false;
}

void TextPad::advance(GstClockTime time) {
  const std::scoped_lock lock(mutex_);
  if (!GST_CLOCK_TIME_IS_VALID(position_) || (is_marked_ && time <= position_)) return;
  GstClockTime start = position_;
  position_ = std::max(position_, time);
  // Gaps that wait become one, so a branch that is blocked costs no memory.
  for (; !items_.empty(); items_.pop_back()) {
    const EventPtr* last = std::get_if<EventPtr>(&items_.back());
    if (last == nullptr || GST_EVENT_TYPE(last->get()) != GST_EVENT_GAP) break;
    gst_event_parse_gap(last->get(), &start, nullptr);
  }
  if (start < position_) enqueue(EventPtr(gst_event_new_gap(start, position_ - start)));
  // A muxer goes by the starts of what its pads hold, and takes no audio while this one holds nothing later.
  enqueue(EventPtr(gst_event_new_gap(position_, 0)));
  is_marked_ = true;
}

/// One turn of the pad's task.
void TextPad::send_next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return flushing_ || !items_.empty(); });
  if (flushing_) return;
  Item item = std::move(items_.front());
  items_.pop_front();
  lock.unlock();
  if (auto* event = std::get_if<EventPtr>(&item)) {
    gst_pad_push_event(pad(), event->release());
  } else if (gst_pad_push(pad(), std::get<BufferPtr>(item).release()) == GST_FLOW_NOT_NEGOTIATED) {
    GST_ELEMENT_FLOW_ERROR(GST_PAD_PARENT(pad()), GST_FLOW_NOT_NEGOTIATED);
  }
}

}  // namespace sluice::gst
