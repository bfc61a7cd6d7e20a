#pragma once

#include "core/media/results/audio_results.hpp"
#include "elements/base/capture_time.hpp"
#include "pipelines/run/status.hpp"
#include "pipelines/run/track_summaries.hpp"

namespace sluice::run {

/// When a buffer came from the camera.
struct Arrival {
  GstClockTime steady = 0;  ///< see elements/source/arrival.hpp
  gst::UtcTime utc;         ///< the present if the buffer is from a file
  bool live = false;

  /// When something happened `ago` seconds before. A file's seconds are not the clock's, so its events get
  /// the time at which they were found.
  [[nodiscard]] Milliseconds time(double ago = 0) const;
};

/// Records one camera's events, adds them to the history, and gives each its links to both. The video's
/// thread and the sound's each call their own functions.
class CameraEvents {
 public:
  using PicturePtr = std::shared_ptr<const Picture>;

  struct StateChange {
    OutageKind kind;
    std::string cause;  ///< empty if it is up
    Milliseconds time = milliseconds_of(std::chrono::system_clock::now());
  };

  CameraEvents(const std::string& camera, Recorder& recorder, History& history)
      : camera_(camera), recorder_(&recorder), history_(&history), tracks_(camera, recorder, history) {}

  /// Takes the events and closed visits of a frame, or of a stream's end. `picture` is the latest.
  void add_visits(FrameResults& results, const Arrival& arrival, const PicturePtr& picture);
  [[nodiscard]] TrackSummaries& tracks() { return tracks_; }
  void add_sounds(AudioWindow& window, const Arrival& arrival, const PicturePtr& picture);
  /// Call it when no buffer is under way.
  void finish();

  /// Gives the event if that is news.
  std::optional<ZoneEvent> add_state(const StateChange& change);

  /// Gives a zone the counts of today. It may outlive this.
  [[nodiscard]] std::function<void(ZoneCount&)> recounter() const;
  /// Since the camera was started. Any thread may ask.
  [[nodiscard]] std::map<EventKind, uint64_t> counts() const;

 private:
  /// A sound that is under way, and whose recording has begun.
  struct Sound {
    Recorder::Paths paths;
    double recorded_at = 0;  ///< stream time
  };

  EventLinks store(EventKind kind, Milliseconds time, std::vector<std::string> details,
                   const Recorder::Paths& paths);
  void count(const EventKind& kind);

  std::string camera_;
  Recorder* recorder_;
  History* history_;
  TrackSummaries tracks_;
  std::map<std::string, Sound> sounds_;  ///< by label

  mutable std::mutex mutex_;
  std::map<EventKind, uint64_t> counts_;
};

}  // namespace sluice::run
