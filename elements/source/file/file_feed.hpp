#pragma once

#include <condition_variable>

#include "elements/source/feed.hpp"
#include "elements/source/file/final_error.hpp"
#include "elements/source/file/playback.hpp"
#include "elements/source/packet_skipper.hpp"

namespace sluice::gst {

/// What the error says of a file that has no "audio", or no "video".
std::string no_such_track(std::string_view kind);

/// Reads a file, or a URI that is not live, once and whole. It is decoded in a pipeline of its own, where a
/// failure reaches nobody else.
class FileFeed : public Feed {
 public:
  FileFeed(GstBaseSrc* source, const SourceSettings& settings, SourceCounts& counts);
  ~FileFeed() override;

  GstFlowReturn next(GstBuffer*& buffer) override;
  void set_flushing(bool flushing) override;
  [[nodiscard]] std::optional<gint64> duration() const override;

 private:
  using Clock = std::chrono::steady_clock;

  void open();
  void close();
  /// Starts the file again in software if the hardware decoder has failed, and then gives true.
  bool fall_back();
  /// False for a frame that was sent before that.
  bool is_new(const GstBuffer* frame);
  void watch_packets(GstElement* decoder);
  void watch_sound(GstPad* demuxed);
  void on_error(GstMessage* message);
  /// `timed_out` if the pipeline has neither ended nor failed, but gives nothing more.
  GstFlowReturn end(bool timed_out);
  GstFlowReturn deliver(GstSample* sample, BufferPtr decoded, GstBuffer*& buffer);
  /// Called on any thread when there may be a sample, an end or an error.
  void wake();
  bool is_within_rate(const GstBuffer* frame);

  bool audio_ = false;
  std::atomic<GstPad*> sound_track_ = nullptr;  ///< the one that is announced; only to compare
  bool fresh_ = true;                           ///< it has given nothing yet
  std::atomic<gint64> duration_ = -1;
  Clock::time_point duration_due_;
  std::optional<FinalError> final_error_;

  /// How far a pipeline has come.
  struct Position {
    uint64_t packets = 0;  ///< written by the pipeline's thread
    uint64_t frames = 0;
    GstClockTime time = GST_CLOCK_TIME_NONE;
  };
  Position position_;
  std::optional<Position> abandoned_;  ///< that of the one with the hardware decoder

  std::mutex mutex_;
  std::condition_variable changed_;
  RateLimit rate_limit_;
  PacketSkipper skipper_;
  bool woken_ = false;
  bool flushing_ = false;
  std::optional<Error> error_;  ///< the pipeline's first, without secrets
  /// An error has stopped the decoding. One that only ends a download has not.
  std::atomic<bool> failed_ = false;

  std::optional<Playback> playback_;
  ObjectPtr<GstElement> pipeline_;
  GstAppSink* sink_ = nullptr;  ///< null until the pipeline is made
};

}  // namespace sluice::gst
