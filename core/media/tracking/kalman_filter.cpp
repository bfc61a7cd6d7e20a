#include "core/media/tracking/kalman_filter.hpp"

#include <algorithm>
#include <cmath>

namespace sluice {
namespace {

// Variances, in box sizes and seconds. Process noise is for each second.
constexpr double kCentreNoise = 0.05 * 0.05;
constexpr double kFirstSpeed = 1.5 * 1.5;
constexpr double kCentreProcessNoise = 0.01;
constexpr double kSpeedProcessNoise = 0.05;
constexpr double kSizeNoise = 0.1 * 0.1;
constexpr double kFirstGrowth = 0.1;
constexpr double kSizeProcessNoise = 0.02;
constexpr double kGrowthProcessNoise = 0.01;
/// Steady motion says nothing about a longer gap.
constexpr double kLongestStep = 10;

}  // namespace

void KalmanFilter::Pair::predict(double seconds, double value_noise, double rate_noise) {
  for (size_t i = 0; i < values.size(); ++i) values[i] += rates[i] * seconds;
  value_variance +=
      seconds * (2 * covariance + seconds * (rate_variance + rate_noise * seconds / 3) + value_noise);
  covariance += seconds * (rate_variance + rate_noise * seconds / 2);
  rate_variance += seconds * rate_noise;
}

void KalmanFilter::Pair::correct(const std::array<double, 2>& measured, double noise) {
  const double value_gain = value_variance / (value_variance + noise);
  const double rate_gain = covariance / (value_variance + noise);
  for (size_t i = 0; i < values.size(); ++i) {
    const double innovation = measured[i] - values[i];
    values[i] += value_gain * innovation;
    rates[i] += rate_gain * innovation;
  }
  rate_variance -= rate_gain * covariance;
  covariance *= 1 - value_gain;
  value_variance *= 1 - value_gain;
}

KalmanFilter::KalmanFilter(const Box& box)
    : centre_{.value_variance = kCentreNoise, .rate_variance = kFirstSpeed},
      size_{.value_variance = kSizeNoise, .rate_variance = kFirstGrowth} {
  place(box);
}

void KalmanFilter::predict(double seconds) {
  const double step = std::min(seconds, kLongestStep);
  const std::array<double, 2> before = size_.values;
  centre_.predict(step, kCentreProcessNoise, kSpeedProcessNoise);
  size_.predict(step, kSizeProcessNoise, kGrowthProcessNoise);
  for (size_t i = 0; i < before.size(); ++i) size_.values[i] = std::max(size_.values[i], before[i] / 2);
}

void KalmanFilter::correct(const Box& seen, double noise) {
  centre_.correct({seen.x + seen.w / 2, seen.y + seen.h / 2}, kCentreNoise * noise);
  size_.correct({seen.w, seen.h}, kSizeNoise * noise);
}

void KalmanFilter::allow_manoeuvre(double sizes, double seconds) {
  if (!(seconds > 0)) return;
  centre_.value_variance += sizes * sizes;
  centre_.covariance += sizes * sizes / seconds;
  centre_.rate_variance += sizes * sizes / (seconds * seconds);
}

void KalmanFilter::place(const Box& box) {
  centre_.values = {box.x + box.w / 2, box.y + box.h / 2};
  size_.values = {box.w, box.h};
}

void KalmanFilter::hold_size() { size_.rates = {}; }

void KalmanFilter::scale(double across, double down) {
  for (std::array<double, 2>* pair : {&centre_.values, &centre_.rates, &size_.values, &size_.rates})
    *pair = {(*pair)[0] * across, (*pair)[1] * down};
}

Box KalmanFilter::box() const {
  const auto [x, y] = centre_.values;
  const auto [w, h] = size_.values;
  return {static_cast<float>(x - w / 2), static_cast<float>(y - h / 2), static_cast<float>(w),
          static_cast<float>(h)};
}

Shift KalmanFilter::velocity() const {
  return {static_cast<float>(centre_.rates[0]), static_cast<float>(centre_.rates[1])};
}

float KalmanFilter::speed() const {
  const auto along = [&](size_t i) {
    return std::max(std::abs(centre_.rates[i]), std::abs(size_.rates[i])) / size_.values[i];
  };
  return static_cast<float>(std::max(along(0), along(1)));
}

float KalmanFilter::sigma() const { return static_cast<float>(std::sqrt(centre_.value_variance)); }

}  // namespace sluice
