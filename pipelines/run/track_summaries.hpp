#pragma once

#include <map>
#include <set>

#include "core/media/results/results.hpp"
#include "pipelines/run/history/history.hpp"
#include "pipelines/run/recording/recorder.hpp"

namespace sluice::run {

/// Follows one camera's tracks, and adds each to the history when it has ended, with its best snapshot. For
/// one thread at a time.
class TrackSummaries {
 public:
  TrackSummaries(std::string camera, Recorder& recorder, History& history)
      : camera_(std::move(camera)), recorder_(&recorder), history_(&history) {}

  void add_frame(const Picture& picture, const FrameResults& results, Milliseconds time);
  /// Call it before the frame that reports the event.
  void add_event(const ZoneEvent& event, const Recorder::Paths& paths);
  void end_all();

 private:
  struct Summary {
    Milliseconds start = 0;
    // In the stream's seconds, which for a file are not the clock's.
    std::optional<double> first_seen;
    double last_seen = 0;
    double pictured = 0;
    std::string label;
    float confidence = 0;
    std::map<std::string, std::string> attributes;
    std::set<std::string> zones;
    Recorder::Paths first_clip;
    float best_score = 0;
    std::optional<Picture> best;
  };

  void end(uint64_t track, const Summary& summary);

  std::string camera_;
  Recorder* recorder_;
  History* history_;
  std::map<uint64_t, Summary> tracks_;
};

}  // namespace sluice::run
