#pragma once

#include "pipelines/run/recording/push_pipeline.hpp"

namespace sluice::run {

/// One frame of raw AAC.
struct SoundPacket {
  gst::BufferPtr data;
  gst::CapsPtr caps;
  GstClockTimeDiff clock = 0;  ///< its start, on the clock that it shares with the video
};

/// Gives the sound that one camera's clips are made of: its own if that is AAC, or else that encoded as AAC,
/// which is what browsers play from MP4.
class SoundSource {
 public:
  explicit SoundSource(std::string camera) : camera_(std::move(camera)) {}

  /// Takes what sluicesrc's `sound` signal gives. Sound that cannot be read is logged, and gives nothing.
  std::vector<SoundPacket> add(GstSample* sample);
  void reset();

 private:
  std::string camera_;
  gst::CapsPtr caps_;
  guint64 connection_ = 0;
  bool encodes_ = false;
  bool warned_ = false;
  std::unique_ptr<PushPipeline> pipeline_;  ///< null if it has failed on this connection's sound
};

}  // namespace sluice::run
