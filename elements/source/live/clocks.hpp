#pragma once

#include <gst/gst.h>

#include <deque>
#include <optional>

// Three clocks meet in a live source. The camera's gives each frame its distance from the last. The steady
// one, of gst_util_get_timestamp(), says when data arrived. The pipeline's running time is what buffers must
// carry.

namespace sluice::gst {

/// Signed nanoseconds.
using Nanoseconds = GstClockTimeDiff;

inline Nanoseconds steady_now() { return static_cast<Nanoseconds>(gst_util_get_timestamp()); }
inline Nanoseconds nanoseconds(double seconds) { return static_cast<Nanoseconds>(seconds * GST_SECOND); }

/// Relates one connection's timestamps to the steady clock. The packet that came fastest shows how the two
/// stand, since the network can only add delay.
class CameraClock {
 public:
  /// Takes packets in the order of their arrival. Gives the packet's time: the camera's own, with any jump of
  /// that clock taken out, or one that follows from `arrival` if the camera gives none.
  Nanoseconds stamp(GstClockTime timestamp, Nanoseconds arrival);
  /// When the packet of this time left the camera, on the steady clock.
  [[nodiscard]] Nanoseconds captured(Nanoseconds time) const { return time + delay_; }

  /// How far behind the camera the stream may be through no fault of its reader, as after a stall of the
  /// network. It shrinks slowly, so a reader that is a little faster than the camera catches up and loses
  /// nothing.
  [[nodiscard]] Nanoseconds grace(Nanoseconds now) const;
  void excuse(Nanoseconds lateness, Nanoseconds now);

 private:
  Nanoseconds time_of(GstClockTime timestamp, Nanoseconds arrival);
  void follow_slow_clock(Nanoseconds delay, Nanoseconds arrival);
  [[nodiscard]] bool runs_at_wrong_rate() const;

  std::optional<Nanoseconds> latest_;          ///< the highest time so far
  std::optional<Nanoseconds> last_timestamp_;  ///< as the camera gave it
  std::optional<Nanoseconds> step_;            ///< the least distance between two timestamps
  unsigned unstamped_ = 0;                     ///< packets in a row without a timestamp of their own
  Nanoseconds shift_ = 0;                      ///< from a timestamp to its time
  Nanoseconds delay_ = 0;                      ///< from a time to the steady clock

  struct Second {
    Nanoseconds start;
    Nanoseconds least_delay;
  };
  std::deque<Second> seconds_;  ///< the last few in which packets came

  bool wrong_rate_ = false;  ///< its timestamps are ignored
  Nanoseconds last_arrival_ = 0;
  Nanoseconds grace_ = 0;
  Nanoseconds grace_since_ = 0;
};

/// Learns how long a camera usually leaves between frames, so that a low rate is not taken for silence.
class FrameCadence {
 public:
  /// `time` is on the camera's clock, and `arrival` on the steady one.
  void add(Nanoseconds time, Nanoseconds arrival);
  /// How long a silence must last to be unusual. Unset until there have been a few frames.
  [[nodiscard]] std::optional<Nanoseconds> silence_limit() const;
  /// The distance between the last two frames; unset before those.
  [[nodiscard]] std::optional<Nanoseconds> step() const { return step_; }

 private:
  unsigned frames_ = 0;  ///< counted only as far as it matters
  Nanoseconds last_time_ = 0;
  Nanoseconds last_arrival_ = 0;
  Nanoseconds longest_gap_ = 0;  ///< of late
  std::optional<Nanoseconds> step_;
};

/// Gives frames their timestamps: the camera's spacing, near the pipeline's running time, and always rising.
class OutputClock {
 public:
  struct Frame {
    Nanoseconds time;      ///< from CameraClock::stamp
    Nanoseconds captured;  ///< in running time
    Nanoseconds complete;  ///< in running time: when the last packet came that the decoder needed to give it
    bool held_up;          ///< it waited long for the elements downstream
  };

  Nanoseconds stamp(const Frame& frame);
  /// The next frame is of another connection.
  void restart() { transit_.reset(); }
  /// Something else fills the stream up to `end`.
  void skip_to(Nanoseconds end) { next_ = std::max(next_, end); }
  /// The earliest timestamp that may follow.
  [[nodiscard]] Nanoseconds next() const { return next_; }

 private:
  std::optional<Nanoseconds> transit_;  ///< the least time from `captured` to `complete`
  Nanoseconds offset_ = 0;
  Nanoseconds last_time_ = 0;
  Nanoseconds next_ = 0;
};

}  // namespace sluice::gst
