#include "pipelines/run/camera_events.hpp"

#include <cmath>

#include "core/media/results/json.hpp"
#include "pipelines/run/recording/names.hpp"

namespace sluice::run {
namespace {

using record_json::number;
using record_json::quote;

Recorder::Event moment(const std::string& type, const Arrival& arrival, double ago, double length = 0) {
  return {type, utc_text_of(arrival.time(ago)), arrival.steady, ago, length};
}

std::vector<std::string> details_of(const ZoneEvent& event) {
  std::vector<std::string> details;
  if (event.track != 0) details.push_back(fmt::format(R"("track":{})", event.track));
  if (event.seconds) details.push_back(R"("seconds":)" + number(*event.seconds, 3));
  if (event.count) details.push_back(fmt::format(R"("count":{})", *event.count));
  if (!event.reason.empty()) details.push_back(R"("reason":)" + quote(event.reason));
  return details;
}

}  // namespace

Milliseconds Arrival::time(double ago) const {
  return std::max<Milliseconds>(milliseconds_of(utc) - (live ? std::llround(ago * 1000) : 0), 0);
}

void CameraEvents::add_visits(FrameResults& results, const Arrival& arrival, const PicturePtr& picture) {
  for (std::vector<ZoneEvent>* list : {&results.events, &results.closed}) {
    for (ZoneEvent& event : *list) {
      const EventKind kind{camera_, event.type, event.zone, event.label, event.direction};
      const Recorder::Paths paths = recorder_->record(moment(event.type, arrival, event.ago), picture);
      tracks_.add_event(event, paths);
      event.links = store(kind, arrival.time(event.ago), details_of(event), paths);
      count(kind);
    }
  }
}

/// A sound becomes an event only when it ends, which may be minutes later. So its recording begins as soon
/// as it is under way, and is made longer while it lasts.
void CameraEvents::add_sounds(AudioWindow& window, const Arrival& arrival, const PicturePtr& picture) {
  constexpr double kStep = 1;  // seconds
  const auto record = [&](const Recorder::Event& event, bool snapshot) {
    // A file's sound and picture are each read at their own pace, so they cannot be matched.
    return arrival.live ? recorder_->record(event, snapshot ? picture : nullptr) : Recorder::Paths{};
  };
  for (AudioEvent& event : window.events) {
    if (event.type == kPartialTranscript) continue;  // only outputs get it: the final text is what happened
    const double ago = window.end - event.start;
    const double length = event.end - event.start;
    const auto begun = sounds_.extract(event.type);
    if (begun) record(moment(event.type, arrival, window.end - event.end), false);
    const Recorder::Paths paths =
        begun ? begun.mapped().paths : record(moment(event.type, arrival, ago, length), true);
    std::vector details{R"("seconds":)" + number(length, 3),
                        R"("confidence":)" + number(event.confidence, 3)};
    if (!event.text.empty()) details.push_back(R"("text":)" + quote(event.text));
    if (!event.language.empty()) details.push_back(R"("language":)" + quote(event.language));
    event.links = store({camera_, event.type}, arrival.time(ago), std::move(details), paths);
    count({camera_, event.type});
  }
  for (const std::string& label : window.active) {
    const auto [sound, fresh] = sounds_.try_emplace(label);
    if (!fresh && std::abs(window.end - sound->second.recorded_at) < kStep) continue;
    // From a step back, when it may have begun, until well after the next call.
    const Recorder::Paths paths = record(moment(label, arrival, kStep, 3 * kStep), fresh);
    if (fresh) sound->second.paths = paths;
    sound->second.recorded_at = window.end;
  }
}

void CameraEvents::finish() {
  tracks_.end_all();
  sounds_.clear();
}

std::optional<ZoneEvent> CameraEvents::add_state(const StateChange& change) {
  const auto& [kind, cause, time] = change;
  ZoneEvent event{.type = cause.empty() ? kind.up : kind.down, .reason = cause};
  if (cause.empty()) {
    const std::optional<Milliseconds> since = history_->end_outage({camera_, kind.down});
    if (!since) return std::nullopt;
    event.seconds = static_cast<double>(std::max<Milliseconds>(time - *since, 0)) / 1000;
  } else if (!history_->begin_outage({camera_, kind.down}, time)) {
    return std::nullopt;
  }
  event.links = store({camera_, event.type}, time, details_of(event), {});
  return event;
}

EventLinks CameraEvents::store(EventKind kind, Milliseconds time, std::vector<std::string> details,
                               const Recorder::Paths& paths) {
  if (!paths.clip.empty()) details.push_back(R"("clip_offset":)" + number(paths.offset, 3));
  const EventId id =
      history_->add({{time}, std::move(kind), "{" + joined(details, ",") + "}", paths.snapshot, paths.clip});
  return {id.text(), recording_address(paths.snapshot), recording_address(paths.clip)};
}

std::function<void(ZoneCount&)> CameraEvents::recounter() const {
  return [history = history_, camera = camera_](ZoneCount& zone) {
    const InAndOut today = history->today(camera, zone.name);
    zone.in = static_cast<uint64_t>(today.in);
    zone.out = static_cast<uint64_t>(today.out);
  };
}

void CameraEvents::count(const EventKind& kind) {
  const std::scoped_lock lock(mutex_);
  ++counts_[kind];
}

std::map<EventKind, uint64_t> CameraEvents::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

}  // namespace sluice::run
