#include "pipelines/run/track_summaries.hpp"

#include <cmath>
#include <utility>

#include "core/media/results/json.hpp"
#include "core/media/tracking/track_report.hpp"

namespace sluice::run {
namespace {

/// Seconds out of sight that end a track that sluicetrack did not make.
constexpr double kLongestAbsence = 5;
/// A snapshot is replaced only by one that is this much better, and this many seconds later.
constexpr float kLeastGain = 1.1F;
constexpr double kShortestPause = 0.25;

/// Large, sure and whole is best.
float score_of(const Object& object, const Picture& picture) {
  const auto [width, height] = picture.size();
  const auto& [x, y, w, h] = object.box;
  const bool whole =
      x > 1 && y > 1 && x + w < static_cast<float>(width - 1) && y + h < static_cast<float>(height - 1);
  return object.confidence * std::sqrt(w * h) * (whole ? 1 : 0.5F);
}

}  // namespace

void TrackSummaries::add_frame(const Picture& picture, const FrameResults& results, Milliseconds time) {
  const GstClockTime pts = picture.frame->pts;
  const double now =
      GST_CLOCK_TIME_IS_VALID(pts) ? static_cast<double>(pts) / GST_SECOND : static_cast<double>(time) / 1000;
  const bool takes_snapshots = !results.objects.empty() && recorder_->takes_snapshots_of(kTrackSummary);
  std::optional<Picture> host;
  for (const Object& object : results.objects) {
    if (object.track == 0 || object.predicted) continue;
    Summary& summary = tracks_[object.track];
    if (!summary.first_seen) {
      summary.first_seen = now;
      summary.start = time;
    }
    summary.last_seen = now;
    summary.label = object.label;
    summary.confidence = std::max(summary.confidence, object.confidence);
    for (const Attribute& attribute : object.attributes) {
      if (attribute.kind != Attribute::Kind::vector) summary.attributes[attribute.name] = attribute.text;
    }
    const float score = takes_snapshots ? score_of(object, picture) : 0;
    if (!(score > summary.best_score * kLeastGain) ||
        (summary.best && now < summary.pictured + kShortestPause))
      continue;
    if (!host) host = on_host(picture);
    summary.best = cut_out(*host, object.box);
    summary.best_score = score;
    summary.pictured = now;
  }
  std::erase_if(tracks_, [&](const auto& entry) {
    const auto& [track, summary] = entry;
    const bool gone = results.tracks ? results.tracks->find(track) == nullptr
                                     : std::abs(now - summary.last_seen) > kLongestAbsence;
    if (gone) end(track, summary);
    return gone;
  });
}

void TrackSummaries::add_event(const ZoneEvent& event, const Recorder::Paths& paths) {
  if (event.track == 0) return;
  Summary& summary = tracks_[event.track];
  summary.zones.insert(event.zone);
  if (summary.first_clip.clip.empty()) summary.first_clip = paths;
}

void TrackSummaries::end_all() {
  for (const auto& [track, summary] : std::exchange(tracks_, {})) end(track, summary);
}

void TrackSummaries::end(uint64_t track, const Summary& summary) {
  using namespace record_json;
  if (!summary.first_seen) return;  // an event has named it after its end
  const auto entry = [](const auto& attribute) {
    return quote(attribute.first) + ":" + quote(attribute.second);
  };
  const Recorder::Paths& paths = summary.first_clip;
  history_->add({.id = {summary.start},
                 .kind = {.camera = camera_, .type = kTrackSummary, .label = summary.label},
                 .details = fmt::format(
                     R"({{"track":{},"seconds":{},"confidence":{},"zones":[{}],"attributes":{{{}}}{}}})",
                     track, number(summary.last_seen - *summary.first_seen, 3), number(summary.confidence, 3),
                     listed(summary.zones, quote), listed(summary.attributes, entry),
                     paths.clip.empty() ? "" : R"(,"clip_offset":)" + number(paths.offset, 3)),
                 .snapshot = summary.best ? recorder_->save_snapshot(
                                                kTrackSummary, utc_text_of(summary.start), *summary.best)
                                          : "",
                 .clip = paths.clip});
}

}  // namespace sluice::run
