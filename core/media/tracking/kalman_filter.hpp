#pragma once

#include <array>

#include "core/media/results/results.hpp"
#include "core/media/tracking/moment.hpp"

namespace sluice {

/// A constant-velocity filter of a box's centre and size. Noise is in proportion to the box's size, and time
/// is in seconds, so neither the resolution nor the frame rate needs tuning for.
class KalmanFilter {
 public:
  explicit KalmanFilter(const Box& box);

  void predict(double seconds);
  /// `noise` is the variance of this box's error over that of a good one.
  void correct(const Box& seen, double noise = 1);
  /// Allows for a sudden change of speed that has taken the box `sizes` off its path in `seconds`.
  void allow_manoeuvre(double sizes, double seconds);
  /// Puts the box there, and keeps its speed.
  void place(const Box& box);
  /// Its size stops changing.
  void hold_size();
  void scale(double across, double down);

  [[nodiscard]] Box box() const;
  /// Of the centre, in pixels a second.
  [[nodiscard]] Shift velocity() const;
  /// The fastest rate of the centre or the size, in sizes a second.
  [[nodiscard]] float speed() const;
  /// The standard deviation of the centre, as a share of the box's size.
  [[nodiscard]] float sigma() const;

 private:
  /// Two quantities that are independent and, with noise in proportion, have the same covariance.
  struct Pair {
    std::array<double, 2> values{};
    std::array<double, 2> rates{};
    double value_variance = 0;
    double covariance = 0;
    double rate_variance = 0;

    void predict(double seconds, double value_noise, double rate_noise);
    void correct(const std::array<double, 2>& measured, double noise);
  };

  Pair centre_;
  Pair size_;
};

}  // namespace sluice
