#pragma once

#include "elements/source/feed.hpp"
#include "elements/source/live/muxers.hpp"
#include "elements/source/live/session.hpp"

namespace sluice::gst {

/// Gives a camera's frames to the pipeline, and tells it of outages. The data's way is:
/// Receiver (one connection) -> Session (reconnects) -> Track (decodes) -> LiveFeed.
class LiveFeed : public Feed {
 public:
  LiveFeed(GstBaseSrc* source, const SourceSettings& settings, SourceCounts& counts);
  ~LiveFeed() override;

  GstFlowReturn next(GstBuffer*& buffer) override;
  void set_flushing(bool flushing) override;
  bool request_end() override;
  void observe(GstEvent* event) override;

 private:
  void join(Media media);
  void leave();
  void go_down(const Failure& failure);
  void come_up(const char* news);
  GstFlowReturn deliver(Track::Frame& frame, GstBuffer*& buffer);
  bool change_caps(GstCaps* given);
  bool guess_caps(const std::vector<MuxerRoute>& routes);
  void note_resumption();
  BufferPtr serve_muxers();
  [[nodiscard]] std::optional<Nanoseconds> filler_delay() const;
  [[nodiscard]] Nanoseconds running_time() const;

  std::optional<Nanoseconds> started_;
  bool down_ = false;
  bool refused_ = false;                    ///< this outage's messages have told of a refused login
  std::optional<uint64_t> connection_;      ///< of the last frame; unset until there has been one
  std::optional<Nanoseconds> muxer_since_;  ///< when a muxer was first seen to wait for this source
  bool filling_ = false;                    ///< the last buffer was filler
  bool filled_ = false;                     ///< some buffer was
  bool skipped_ = false;                    ///< a frame was left out after the last one given
  FrameCadence cadence_;
  OutputClock clock_;
  GstClockTime base_time_ = 0;       ///< the pipeline sets a new one after a pause
  Nanoseconds resumed_ = 0;          ///< when the last pause ended, on the steady clock
  Nanoseconds to_running_time_ = 0;  ///< from the steady clock, at the last frame
  Nanoseconds last_captured_ = 0;

  std::atomic<bool> ending_ = false;
  std::mutex mutex_;  ///< for `flushing_`, and for `track_` away from the streaming thread
  bool flushing_ = false;
  std::shared_ptr<Session> session_;
  std::unique_ptr<Track> track_;
};

}  // namespace sluice::gst
