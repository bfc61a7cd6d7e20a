#pragma once

#include <optional>
#include <span>

#include "core/media/results/results.hpp"
#include "core/media/tracking/moment.hpp"
#include "core/media/tracking/stream_clock.hpp"
#include "elements/base/element.hpp"
#include "elements/base/video.hpp"

namespace sluice::gst {

/// The base of elements that add to each frame's results from earlier frames' results.
class AnalyticsElement : public Element {
 public:
  using Element::Element;

  void start() final;
  bool sink_event(EventPtr event) final;
  GstFlowReturn chain(BufferPtr buffer) final;

 protected:
  enum class Break : uint8_t {
    gap,  ///< an outage, or a jump in time
    end,  ///< of the stream
  };

  /// Reads the properties.
  virtual void configure() = 0;
  /// What follows has nothing to do with what came before: there was a seek, or a new stream.
  virtual void forget() = 0;
  /// Whatever was in view is no longer known to be. Adds any events to `results`, which are those of
  /// `seconds`.
  virtual void interrupt(FrameResults& results, double seconds, Break kind) = 0;
  /// `buffer` is writable.
  virtual void analyse(FrameResults& results, const Moment& now, GstBuffer* buffer) = 0;

  [[nodiscard]] const VideoStream& video() const { return video_; }

 private:
  [[nodiscard]] std::optional<double> running_seconds(GstClockTime time) const;
  [[nodiscard]] bool shows_outage(GstEvent* event) const;
  void interrupt_between_frames(Break kind);
  void post_events(std::span<const ZoneEvent> events, GstClockTime pts) const;

  VideoStream video_;
  GstSegment segment_{};
  StreamClock clock_;
  GstClockTime last_pts_ = GST_CLOCK_TIME_NONE;
  bool shed_ = false;  ///< the source has dropped frames since the last one, though its camera is up
};

}  // namespace sluice::gst
