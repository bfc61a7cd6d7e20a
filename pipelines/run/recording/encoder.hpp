#pragma once

#include "pipelines/run/recording/push_pipeline.hpp"
#include "pipelines/run/recording/snapshot.hpp"

namespace sluice::run {

/// Encodes frames of one size and format as H.264. It works on the caller's thread and holds no
/// frame back. Its cost is bounded, since it scales large frames down and leaves out those of a high rate.
class Encoder {
 public:
  /// With `draws`, the frames' results are drawn on them first.
  explicit Encoder(const Picture& first, bool draws = false);
  ~Encoder();

  /// Whether the picture is of the size and format of the first.
  [[nodiscard]] bool takes(const Picture& picture) const;
  /// Gives the frame's packet, or none if the frame is left out. `time` must rise.
  std::vector<PushPipeline::Output> encode(const Picture& picture, GstClockTimeDiff time);
  void request_key_frame() { next_key_ = 0; }

 private:
  gst::CapsPtr caps_;
  bool rate_is_known_ = false;
  GstClockTimeDiff next_frame_ = 0;
  GstClockTimeDiff next_key_ = 0;
  std::unique_ptr<PushPipeline> pipeline_;
};

}  // namespace sluice::run
