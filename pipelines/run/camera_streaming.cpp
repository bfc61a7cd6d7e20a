// What a Camera does on its pipeline's threads.

#include <algorithm>

#include "elements/base/closing_event.hpp"
#include "elements/base/outage_event.hpp"
#include "elements/base/probe.hpp"
#include "elements/meta/audio_meta.hpp"
#include "elements/meta/results_meta.hpp"
#include "elements/source/arrival.hpp"
#include "pipelines/run/camera.hpp"

namespace sluice::run {
namespace {

GstClockTime arrival_of(GstBuffer* buffer) {
  const GstReferenceTimestampMeta* meta = gst::arrival_meta(buffer);
  return meta != nullptr ? meta->timestamp : gst_util_get_timestamp();
}

}  // namespace

void Camera::on_message(GstMessage* message) {
  const GstMessageType type = message->type;
  if (type == GST_MESSAGE_EOS) {
    const std::scoped_lock lock(mutex_);
    for (Branch& branch : branches_) set_state(branch, branch.status.state == "down" ? "failed" : "ended");
  }
  if (type != GST_MESSAGE_ERROR && type != GST_MESSAGE_WARNING && type != GST_MESSAGE_INFO) return;
  const std::string text = library::text_of(message);
  const bool device_failed = type == GST_MESSAGE_ERROR && has_property(message->src, "device", G_TYPE_STRING);
  const std::string device = device_failed ? text_property(message->src, "device") : "";
  const std::scoped_lock lock(mutex_);
  const auto from = std::ranges::find(branches_, GST_ELEMENT_CAST(message->src), &Branch::source);
  if (type == GST_MESSAGE_ERROR) {
    status_.failed_device = device;
    failing_ = true;
    for (Branch& branch : branches_) {
      branch.status.cause = text;
      set_state(branch, "failed");
    }
    log(fmt::format("{} failed: {}", config_.name, text));
  } else if (from != branches_.end()) {
    if (says_down(message)) {
      from->status.cause = text;
      set_state(*from, "down");
    }
    log(from->audio ? "The sound of " + text : text);
  } else if (GST_ELEMENT_CAST(message->src) == recorded_source_) {
    const std::string news = "The main stream of " + text;
    if (says_down(message)) set_recorded_state(news);
    log(news);
  } else if (type == GST_MESSAGE_WARNING ||
             !starting_) {  // what a model says as it loads was logged once for all
    log(fmt::format("{}: {}", config_.name, text));
  }
}

/// Decoding frames that inference has no time for would take the processor from it, and slow it further.
gboolean Camera::on_packet(GstElement* /*source*/, GstSample* packet, Branch* branch) {
  Camera& self = *branch->camera;
  if (self.has_events_) self.recorder_.analysed().add_packet(packet, branch->is_live());
  const bool late = branch->is_live() && std::ranges::any_of(branch->at_models, [&](const Backlog& frames) {
                      return frames.is_over(self.max_lag_);
                    });
  if (late && !self.warned_of_lag_.exchange(true))
    log(
        fmt::format("{}: inference cannot keep within max-lag, so some video is not decoded. The metrics "
                    "count it as shed.",
                    self.config_.name));
  return gboolean{late};
}

void Camera::on_analysed(Branch& branch, GstPad* pad, GstPadProbeInfo* info) {
  if (GstEvent* event = gst::probed_event(info)) {
    if (!branch.audio && gst_event_has_name(event, gst::kOutageEvent) != FALSE) events_.tracks().end_all();
    // Last, since it replaces the event.
    if (GstBuffer* carrier = gst::closing_buffer_in(event)) on_closing(branch, info, carrier);
    return;
  }
  GstBuffer* buffer = GST_PAD_PROBE_INFO_BUFFER(info);
  branch.last = {arrival_of(buffer), gst::capture_time(buffer).value_or(gst::UtcTime::clock::now()),
                 branch.is_live()};
  branch.audio ? on_sound(branch, info) : on_frame(branch, pad, info);
}

void Camera::on_frame(const Branch& branch, GstPad* pad, GstPadProbeInfo* info) {
  GstBuffer* buffer = GST_PAD_PROBE_INFO_BUFFER(info);
  const auto frame = std::make_shared<const Picture>(Picture{gst::BufferPtr(gst_buffer_ref(buffer)),
                                                             gst::CapsPtr(gst_pad_get_current_caps(pad)),
                                                             blurs_, events_.recounter()});
  if (has_events_) recorder_.analysed().add_frame(*frame, branch.last.steady, branch.last.live);
  restreamer_->offer(config_.name, *frame);
  const FrameResults* results = find_results(buffer);
  // A frame that was not looked at would make the boxes on the page flicker.
  const bool seen =
      results == nullptr || results->inferred || !results->objects.empty() || !results->events.empty();
  std::shared_ptr<const Picture> old = frame;  // it outlives the lock
  {
    const std::scoped_lock lock(mutex_);
    if (seen || !picture_) picture_.swap(old);
    std::tie(status_.width, status_.height) = frame->size();
    if (seen && results != nullptr) {
      status_.objects.clear();
      for (const Object& object : results->objects) ++status_.objects[object.label];
      status_.zones = results->counts;
    }
  }
  if (results == nullptr) return;
  if (!results->events.empty()) {
    FrameResults linked = *results;
    events_.add_visits(linked, branch.last, frame);
    set_results(gst::writable_buffer(info), std::move(linked));
    note_event_picture();
  }
  events_.tracks().add_frame(*frame, *results, branch.last.time());
}

/// Visits have ended with the stream or in an outage. Their times count from the last frame.
void Camera::on_closing(const Branch& branch, GstPadProbeInfo* info, GstBuffer* carrier) {
  FrameResults results = *find_results(carrier);
  events_.add_visits(results, branch.last, picture());
  gst::replace_probed(info, gst::closing_event(results, carrier->pts).release());
  const std::scoped_lock lock(mutex_);
  status_.zones = results.counts;
  for (const ZoneEvent& event : results.closed) {
    const auto zone = std::ranges::find(status_.zones, event.zone, &ZoneCount::name);
    if (zone == status_.zones.end() || zone->inside == 0) continue;
    --zone->inside;
    ++zone->out;
  }
}

void Camera::on_sound(const Branch& branch, GstPadProbeInfo* info) {
  const AudioResults* results = find_audio_results(GST_PAD_PROBE_INFO_BUFFER(info));
  if (results == nullptr) return;
  AudioResults linked = *results;
  for (AudioWindow& window : linked.windows) events_.add_sounds(window, branch.last, picture());
  if (std::ranges::all_of(linked.windows, [](const AudioWindow& window) { return window.events.empty(); }))
    return;
  set_audio_results(gst::writable_buffer(info), std::move(linked));
  note_event_picture();
}

void Camera::note_event_picture() {
  const std::shared_ptr<const Picture> latest = picture();
  if (!latest || std::ranges::none_of(config_.outputs, &ElementConfig::home_assistant)) return;
  auto copy = std::make_shared<const Picture>(on_host(*latest));
  const std::scoped_lock lock(mutex_);
  event_picture_.swap(copy);
}

void Camera::on_published(Branch& branch, GstBuffer* buffer) {
  const GstClockTime arrival = arrival_of(buffer);
  const std::scoped_lock lock(mutex_);
  StreamStatus& stream = branch.status;
  if (stream.state == "failed") set_state(branch, "up");
  status_.failed_device.clear();
  ++stream.results;
  stream.age = static_cast<double>(gst_util_get_timestamp() - arrival) / GST_SECOND;
  stream.age_sum += stream.age;
  ++stream.ages.at(std::ranges::lower_bound(kAgeBounds, stream.age) - kAgeBounds.begin());
}

}  // namespace sluice::run
