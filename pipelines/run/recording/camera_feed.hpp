#pragma once

#include "pipelines/run/recording/recorder.hpp"

namespace sluice::run {

/// Hands a recorder the packets and the sound of a camera's sources. Of two streams it takes the one that is
/// only recorded, and the analysed one while that is away. Packets may come on any thread.
class CameraFeed {
 public:
  explicit CameraFeed(Recorder& recorder) : recorder_(&recorder) {}

  /// Call one or both before the sources start. They must not outlive this.
  void set_analysed_source(GstElement* source) { sound_source_ = source; }
  void set_recorded_source(GstElement* source);

  void add_analysed_packet(GstSample* packet, bool live);
  /// A camera is asked for its sound only while that is wanted.
  void want_sound(bool wanted);

 private:
  Recorder* recorder_;
  GstElement* sound_source_ = nullptr;
  gulong sound_handler_ = 0;
  bool has_two_streams_ = false;
  /// When the first analysed packet came after the last recorded one; 0 if none has.
  std::atomic<GstClockTime> alone_since_ = 0;
};

}  // namespace sluice::run
