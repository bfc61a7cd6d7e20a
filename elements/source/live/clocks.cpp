#include "elements/source/live/clocks.hpp"

#include <algorithm>
#include <cstdlib>

namespace sluice::gst {
namespace {

constexpr Nanoseconds kSecond = GST_SECOND;
constexpr Nanoseconds kMillisecond = GST_MSECOND;
/// The first packet's time. B-frames that come after it may lie before it.
constexpr Nanoseconds kOrigin = 60 * kSecond;
/// B-frames are out of order by no more than this many frames.
constexpr int kDeepestReordering = 8;
/// Packets that are late for this many seconds, and not catching up, show a slow clock rather than a stall.
constexpr size_t kLateSeconds = 10;
/// After this many seconds it is clear whether a camera counts in the units that it has announced.
constexpr size_t kTrialSeconds = 5;
/// The most grace that packets earn by coming early, which a fast clock would add to for ever.
constexpr Nanoseconds kLongestBurst = 15 * kSecond;
/// The grace shrinks by one part in this many of the time that passes.
constexpr int kGraceDecay = 10;
/// The first gap or two may be short: many servers send their latest picture at once.
constexpr unsigned kFramesForCadence = 4;

}  // namespace

Nanoseconds CameraClock::stamp(GstClockTime timestamp, Nanoseconds arrival) {
  if (!latest_) delay_ = arrival - kOrigin;
  if (wrong_rate_) timestamp = GST_CLOCK_TIME_NONE;
  // Without timestamps, only the silence before a burst tells how late it is.
  if (latest_ && !GST_CLOCK_TIME_IS_VALID(timestamp)) excuse(arrival - last_arrival_, arrival);
  last_arrival_ = arrival;
  const Nanoseconds time = time_of(timestamp, arrival);
  latest_ = std::max(latest_.value_or(time), time);
  const Nanoseconds delay = arrival - time;
  if (delay < delay_) {
    // The packets before this one are that much older than they seemed.
    excuse(std::min(grace(arrival) + delay_ - delay, kLongestBurst), arrival);
    delay_ = delay;
  }
  follow_slow_clock(delay, arrival);
  excuse(delay - delay_, arrival);
  return time;
}

Nanoseconds CameraClock::time_of(GstClockTime timestamp, Nanoseconds arrival) {
  const Nanoseconds on_time = latest_ ? std::max(arrival - delay_, *latest_ + kMillisecond) : kOrigin;
  const auto given = static_cast<Nanoseconds>(timestamp);
  if (!GST_CLOCK_TIME_IS_VALID(timestamp) || given == last_timestamp_) {
    // The second field of a frame shares the first one's. More in a row are a clock that stands still.
    return step_ && ++unstamped_ < 3 ? *latest_ + kMillisecond : on_time;
  }
  unstamped_ = 0;
  const Nanoseconds time = given + shift_;
  const Nanoseconds reordering = std::max(kSecond, kDeepestReordering * step_.value_or(kSecond / 2));
  const bool jumped = !last_timestamp_ || time < std::max<Nanoseconds>(*latest_ - reordering, 0) ||
                      time > on_time + reordering;
  if (jumped) {
    shift_ = on_time - given;
  } else {
    step_ = std::min(step_.value_or(G_MAXINT64), std::abs(given - *last_timestamp_));
  }
  last_timestamp_ = given;
  return given + shift_;
}

void CameraClock::follow_slow_clock(Nanoseconds delay, Nanoseconds arrival) {
  if (!seconds_.empty() && arrival < seconds_.back().start + kSecond) {
    seconds_.back().least_delay = std::min(seconds_.back().least_delay, delay);
    return;
  }
  if (seconds_.size() == kTrialSeconds) wrong_rate_ = runs_at_wrong_rate();
  if (seconds_.size() == kLateSeconds) {
    const Nanoseconds least = std::ranges::min(seconds_, {}, &Second::least_delay).least_delay;
    const bool catching_up = seconds_.back().least_delay < seconds_.front().least_delay - kSecond / 4;
    if (!catching_up) delay_ = std::max(delay_, std::min(least, delay));
    seconds_.pop_front();
  }
  seconds_.push_back({arrival, delay});
}

/// Whether it gained, or lost, a third in each second but the first, which may hold a burst.
bool CameraClock::runs_at_wrong_rate() const {
  bool slow = true;
  bool fast = true;
  for (size_t index = 2; index < seconds_.size(); ++index) {
    const Nanoseconds third = (seconds_[index].start - seconds_[index - 1].start) / 3;
    const Nanoseconds lost = seconds_[index].least_delay - seconds_[index - 1].least_delay;
    slow = slow && lost > third;
    fast = fast && -lost > third && seconds_[index].least_delay < seconds_.front().least_delay;
  }
  return slow || fast;
}

Nanoseconds CameraClock::grace(Nanoseconds now) const {
  return std::max<Nanoseconds>(grace_ - (now - grace_since_) / kGraceDecay, 0);
}

void CameraClock::excuse(Nanoseconds lateness, Nanoseconds now) {
  grace_ = std::max(grace(now), lateness);
  grace_since_ = now;
}

void FrameCadence::add(Nanoseconds time, Nanoseconds arrival) {
  if (frames_ > 0) {
    constexpr int kDecay = 10;  // a long gap is remembered for ten times its length
    step_ = time - last_time_;
    const Nanoseconds gap = std::max(*step_, arrival - last_arrival_);
    longest_gap_ = std::max(gap, longest_gap_ - gap / kDecay);
  }
  frames_ = std::min(frames_ + 1, kFramesForCadence);
  last_time_ = time;
  last_arrival_ = arrival;
}

std::optional<Nanoseconds> FrameCadence::silence_limit() const {
  // Many cameras drop to a frame a second when the scene is still.
  constexpr Nanoseconds kLeast = 1500 * kMillisecond;
  return frames_ < kFramesForCadence ? std::nullopt : std::optional(std::max(kLeast, 3 * longest_gap_));
}

Nanoseconds OutputClock::stamp(const Frame& frame) {
  constexpr Nanoseconds kTolerance = 50 * kMillisecond;
  constexpr double kSecondsToSettle = 100;
  const bool first = !transit_;
  transit_ = std::min(transit_.value_or(G_MAXINT64), frame.complete - frame.captured);
  const Nanoseconds due = frame.captured + *transit_;
  const Nanoseconds error = due - (frame.time + offset_);
  if (first) {
    offset_ = std::max(due, next_) - frame.time;
  } else if (error > kSecond || (frame.held_up && error < -2 * kTolerance)) {
    // The camera's clock is slow; or it began with a burst, and a sink is waiting for those frames' times.
    offset_ += error;
  } else if (std::abs(error) > kTolerance) {
    const double seconds = std::clamp(static_cast<double>(frame.time - last_time_) / kSecond, 0.0, 1.0);
    offset_ += static_cast<Nanoseconds>(static_cast<double>(error) * seconds / kSecondsToSettle);
  }
  last_time_ = frame.time;
  const Nanoseconds stamped = std::max(frame.time + offset_, next_);
  next_ = stamped + kMillisecond;
  return stamped;
}

}  // namespace sluice::gst
