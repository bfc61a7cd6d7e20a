#pragma once

// Between the public API's values and GStreamer's.

#include "elements/base/video.hpp"
#include "elements/source/plumbing.hpp"
#include "pipelines/library/bridge.hpp"

namespace sluice::library {

using gst::SamplePtr;

/// The buffer's memory is the frame's own planes, and keeps their owner.
SamplePtr wrap_frame(const v1::Frame& frame, double seconds);

/// Where the next samples of a stream begin.
struct SampleClock {
  int rate = 0;
  GstClockTime base = 0;  ///< when that rate began
  uint64_t count = 0;     ///< since then

  [[nodiscard]] GstClockTime now() const {
    return rate == 0 ? 0 : base + gst_util_uint64_scale_int(count, GST_SECOND, rate);
  }
};

SamplePtr copy_samples(const v1::Tensor& samples, int rate, SampleClock& clock);

/// From the buffer's metas alone.
std::vector<Report> reports_on(GstBuffer* buffer);

/// Of a writable frame, with its regions of interest.
void replace_results(GstBuffer* buffer, FrameResults results);

/// Follows one stream, and gives the results of its buffers.
class ResultsReader {
 public:
  explicit ResultsReader(std::string stream) : stream_(std::move(stream)) {
    gst_segment_init(&segment_, GST_FORMAT_UNDEFINED);
  }

  /// `item` is an event, a buffer or a list of buffers.
  std::vector<Report> read(GstMiniObject* item, bool with_frames = false);

 private:
  void observe(GstEvent* event);
  void read(GstBuffer* buffer, bool with_frames, std::vector<Report>& all);

  std::string stream_;
  uint64_t count_ = 0;
  GstSegment segment_{};
  bool is_video_ = false;
  gst::VideoStream video_;
  std::optional<Type> sample_type_;  ///< of audio that a tensor can hold: its shape is [channels]
};

}  // namespace sluice::library
