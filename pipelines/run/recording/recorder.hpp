#pragma once

#include "pipelines/run/recording/clip_recorder.hpp"

namespace sluice::run {

/// Makes one camera's snapshots and clips. Thread-safe, and it never waits for the disk.
class Recorder {
 public:
  using Event = ClipRecorder::Event;

  /// Paths in the archive, where the files will appear; empty for what is not recorded.
  struct Paths : ClipRecorder::Showing {
    std::string snapshot;
  };

  /// `altered` is whether a stage changes the picture. Clips are then made of the frames that leave the
  /// last stage, and never of the camera's packets.
  Recorder(const std::string& camera, Archive& archive, bool altered);

  void configure(const Recording& settings);
  /// The stream that the stages see.
  [[nodiscard]] ClipRecorder& analysed() { return analysed_; }
  /// The one that is only recorded. An event's clip is made of that, if it has seen the event.
  [[nodiscard]] ClipRecorder& recorded() { return recorded_; }
  /// Takes what sluicesrc's `sound` signal gives.
  void add_sound(GstSample* packet);

  /// Events of one picture share a snapshot. With no `picture`, there is no snapshot.
  Paths record(const Event& event, const std::shared_ptr<const Picture>& picture);
  [[nodiscard]] bool takes_snapshots_of(const std::string& type);
  /// Saves a snapshot alone, and gives its path.
  std::string save_snapshot(const std::string& type, const std::string& utc, const Picture& picture);
  /// Completes the open clips, since the streams have stopped.
  void finish();

 private:
  /// Needs `mutex_`.
  [[nodiscard]] bool records(const std::string& type) const;
  std::string next_path(const char* ending, const std::string& utc, const std::string& type);

  std::string camera_;
  Archive* archive_;
  std::atomic<uint64_t> serial_ = 0;
  ClipRecorder analysed_;
  ClipRecorder recorded_;

  std::mutex sound_mutex_;
  SoundSource sound_source_;

  std::mutex mutex_;
  Recording settings_;
  std::weak_ptr<const Picture> last_picture_;
  std::string last_snapshot_;
};

}  // namespace sluice::run
