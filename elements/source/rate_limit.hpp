#pragma once

#include <gst/gst.h>

#include <cmath>

namespace sluice::gst {

/// Chooses frames so that at most `rate` a second are kept, on average and evenly.
class RateLimit {
 public:
  /// A rate of 0 keeps all.
  explicit RateLimit(double rate) : period_(rate > 0 ? 1 / rate : 0) {}

  bool keeps(GstClockTime time) {
    if (period_ == 0 || !GST_CLOCK_TIME_IS_VALID(time)) return true;
    const double seconds = static_cast<double>(time) / GST_SECOND;
    const double early = next_ - seconds;
    if (early > kRounding && early < 2 * period_) return false;
    // After a hole, or a step back in time, the rhythm begins anew.
    next_ = (early > kRounding || early <= -period_ ? seconds : next_) + period_;
    return true;
  }

  [[nodiscard]] bool limits() const { return period_ > 0; }

  /// Whether a frame that is yet to come will be the first of its period, if frames are `step` apart and the
  /// rhythm holds. True wherever that cannot be told.
  [[nodiscard]] bool may_keep(GstClockTime time, GstClockTime step) const {
    constexpr double kMostAhead = 10;  // seconds
    const double ahead = static_cast<double>(time) / GST_SECOND + kRounding - next_;
    if (ahead < -period_ || ahead > kMostAhead) return true;
    return ahead - period_ * std::floor(ahead / period_) < static_cast<double>(step) / GST_SECOND;
  }

 private:
  static constexpr double kRounding = 0.001;  // containers count in milliseconds

  double period_;
  double next_ = -G_MAXDOUBLE;
};

}  // namespace sluice::gst
