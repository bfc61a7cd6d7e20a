#include "elements/analytics/analytics_element.hpp"

#include <utility>

#include "elements/base/closing_event.hpp"
#include "elements/base/event_message.hpp"
#include "elements/base/outage_event.hpp"
#include "elements/base/surroundings.hpp"
#include "elements/meta/regions.hpp"
#include "elements/meta/results_meta.hpp"

namespace sluice::gst {

void AnalyticsElement::start() {
  video_ = {};
  gst_segment_init(&segment_, GST_FORMAT_UNDEFINED);
  clock_.restart();
  shed_ = false;
  with_cause(Cause::bad_setting, [&] { configure(); });
}

bool AnalyticsElement::sink_event(EventPtr event) {
  const GstEventType type = GST_EVENT_TYPE(event.get());
  if (!GST_EVENT_IS_SERIALIZED(event.get())) return Element::sink_event(std::move(event));
  if (type == GST_EVENT_EOS || type == GST_EVENT_STREAM_START) interrupt_between_frames(Break::end);
  // A file's next frame, or its end, comes at once and carries the news.
  if (shows_outage(event.get()) && is_fed_live(sink_pad()).value_or(true))
    interrupt_between_frames(Break::gap);
  if (gst_event_has_name(event.get(), kShedEvent) != FALSE) shed_ = true;
  if (type == GST_EVENT_SEGMENT) gst_event_copy_segment(event.get(), &segment_);
  if (type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START) {
    clock_.restart();
    forget();
  }
  video_.observe(event.get());
  return Element::sink_event(std::move(event));
}

std::optional<double> AnalyticsElement::running_seconds(GstClockTime time) const {
  if (segment_.format == GST_FORMAT_TIME)
    time = gst_segment_to_running_time(&segment_, GST_FORMAT_TIME, time);
  if (!GST_CLOCK_TIME_IS_VALID(time)) return std::nullopt;
  return static_cast<double>(time) / GST_SECOND;
}

bool AnalyticsElement::shows_outage(GstEvent* event) const {
  // A source sends gaps while the network only stalls, too, and those frames may yet come.
  constexpr double kLongestStall = 10;
  if (GST_EVENT_TYPE(event) != GST_EVENT_GAP) return gst_event_has_name(event, kOutageEvent) != FALSE;
  GstClockTime start = 0;
  GstClockTime duration = 0;
  gst_event_parse_gap(event, &start, &duration);
  const auto end = running_seconds(GST_CLOCK_TIME_IS_VALID(duration) ? start + duration : start);
  return end && clock_.is_overdue(*end, kLongestStall);
}

void AnalyticsElement::interrupt_between_frames(Break kind) {
  FrameResults results{.inferred = false};
  interrupt(results, clock_.seconds(), kind);
  if (results.events.empty() && results.closed.empty()) return;
  post_events(results.events, last_pts_);
  post_events(results.closed, last_pts_);
  gst_pad_push_event(source_pad(), closing_event(std::move(results), last_pts_).release());
}

void AnalyticsElement::post_events(std::span<const ZoneEvent> events, GstClockTime pts) const {
  for (const ZoneEvent& event : events) post_event(sink_pad(), event, stream_seconds(segment_, pts));
}

GstFlowReturn AnalyticsElement::chain(BufferPtr buffer) {
  const GstVideoInfo& info = video_.info();
  std::optional<double> nominal;
  if (info.fps_n > 0) nominal = static_cast<double>(info.fps_d) / info.fps_n;
  const bool jump = clock_.advance(running_seconds(buffer->pts), nominal);
  const bool shed = std::exchange(shed_, false);
  last_pts_ = buffer->pts;

  buffer = writable(std::move(buffer));
  const FrameResults* earlier = find_results(buffer.get());
  FrameResults results = earlier != nullptr ? *earlier : FrameResults{objects_of_regions(buffer.get())};
  const size_t old_events = results.events.size();
  if (jump && !shed) {
    FrameResults ended;
    interrupt(ended, clock_.seconds(), Break::gap);
    results.events.insert(results.events.end(), ended.events.begin(), ended.events.end());
  }
  const Rect picture = video_.visible_part(buffer.get());
  analyse(results,
          {clock_.seconds(), picture.width, picture.height, video_.orientation(), clock_.after_pause()},
          buffer.get());
  post_events(std::span(results.events).subspan(old_events), buffer->pts);
  set_results(buffer.get(), std::move(results));
  return gst_pad_push(source_pad(), buffer.release());
}

}  // namespace sluice::gst
