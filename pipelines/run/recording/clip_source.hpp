#pragma once

#include <atomic>
#include <optional>

#include "pipelines/run/recording/encoder.hpp"

namespace sluice::run {

/// Nanoseconds on a camera's timeline, which goes on through reconnections and jumps of its clock.
using Time = GstClockTimeDiff;

/// One encoded frame, in a form that MP4 takes.
struct Packet {
  gst::BufferPtr data;
  gst::CapsPtr caps;
  uint64_t series = 0;  ///< packets can share a file only if they share this
  Time time = 0;        ///< when it is shown; with B-frames, that may be before the packet ahead of it
  /// A clip that ends at this time or later needs it. That is before `time` if B-frames depend on it, and it
  /// never falls.
  Time needed = 0;
  GstClockTime arrival = 0;  ///< see elements/source/arrival.hpp
  Time clock = 0;            ///< when it is shown, on the clock that it shares with the sound
  bool encoded = false;      ///< by us, from a frame

  [[nodiscard]] bool is_key() const {
    return !GST_BUFFER_FLAG_IS_SET(data.get(), GST_BUFFER_FLAG_DELTA_UNIT);
  }
};

/// Gives the video that one camera's clips are made of. That is the camera's own packets, which cost
/// nothing, unless they would show the wrong thing or cannot be stored. Then it is the frames that left the
/// last stage, encoded again.
class ClipSource {
 public:
  using Packets = std::vector<Packet>;

  enum class Kind : uint8_t {
    either,
    frames_only,   ///< no packet of the camera's is ever kept
    packets_only,  ///< it is given no frames, so it gives nothing where it would encode them
  };

  ClipSource(std::string camera, Kind kind);

  /// The only call that any thread may make at any time.
  [[nodiscard]] bool is_encoding() const { return encoding_; }
  /// Takes what sluicesrc's `packet` signal gives.
  Packets add_packet(GstSample* sample, bool live);
  /// `has_packets` is whether the camera has ever sent one.
  Packets add_frame(const Picture& picture, GstClockTime arrival, bool live, bool has_packets);
  /// Gives what is still held. Video that comes later starts a new series.
  Packets finish();
  /// The packets will begin in the middle of the stream, so a key frame may be long in coming.
  void join_late();
  /// Encodes frames from now on. `reason` is logged.
  void start_encoding(const std::string& reason);
  /// Why the last frame could not be encoded; empty if it could.
  [[nodiscard]] const std::string& error() const { return error_; }

 private:
  void set_up_parser(GstCaps* caps, guint64 connection);
  Packets parsed_packets();
  Time next_in_order(GstClockTime pts, GstClockTime arrival);
  std::optional<Time> next_reordered(GstBuffer* packet, GstClockTime arrival);
  [[nodiscard]] Time time_since_last(GstClockTime arrival) const;
  Packet make_packet(PushPipeline::Output output, Time time, GstClockTime arrival);

  std::string camera_;
  Kind kind_;
  std::atomic<bool> encoding_;
  bool live_ = false;

  std::unique_ptr<PushPipeline> parser_;
  gst::CapsPtr parser_caps_;
  guint64 connection_ = 0;
  GstClockTime input_pts_ = GST_CLOCK_TIME_NONE;
  GstClockTime input_arrival_ = 0;
  Time input_clock_ = 0;
  bool has_key_ = false;     ///< the parser has given a key frame
  int frames_to_wait_;       ///< for that
  int packets_untimed_ = 0;  ///< in a row
  bool reordered_ = false;

  std::unique_ptr<Encoder> encoder_;
  gst::CapsPtr refused_caps_;
  std::string error_;

  gst::CapsPtr series_caps_;  ///< null if the next packet starts a series
  uint64_t series_ = 0;
  Time newest_ = 0;
  Time last_shown_ = 0;  ///< the latest `time` of the packets given
  Time needed_ = 0;
  std::optional<Time> offset_;  ///< from the connection's times to the timeline
  GstClockTime last_pts_ = GST_CLOCK_TIME_NONE;
  GstClockTime last_arrival_ = GST_CLOCK_TIME_NONE;
};

}  // namespace sluice::run
