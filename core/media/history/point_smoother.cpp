#include "core/media/history/point_smoother.hpp"

#include <algorithm>
#include <numbers>
#include <utility>

namespace sluice {
namespace {

// In hertz.
constexpr float kLeastCutoff = 0.05F;
constexpr float kCutoffBySpeed = 80;
constexpr float kSpeedCutoff = 1;

float extent_of(const std::vector<Keypoint>& points, float Keypoint::*axis) {
  const auto [low, high] = std::ranges::minmax(points, {}, axis);
  return high.*axis - low.*axis;
}

}  // namespace

void PointSmoother::smooth(std::vector<Keypoint>& points, std::optional<double> seconds, float strength) {
  const std::optional<double> before = std::exchange(seconds_, seconds);
  const auto step = static_cast<float>(seconds && before ? *seconds - *before : 1.0 / 30);
  const float size =
      points.empty() ? 0 : (extent_of(points, &Keypoint::x) + extent_of(points, &Keypoint::y)) / 2;
  const bool continues = points_.size() == points.size() && step > 1e-6F && size > 1e-3F;
  points_.resize(points.size());
  const auto share_at = [&](float cutoff) {
    return 1 / (1 + 1 / (2 * std::numbers::pi_v<float> * cutoff * step));
  };
  const auto filter = [&](float& value, Coordinate& last) {
    if (!continues) {
      last = {value, value};
      return;
    }
    last.speed =
        std::lerp(last.speed, (value - std::exchange(last.raw, value)) / size / step, share_at(kSpeedCutoff));
    value = last.smoothed = std::lerp(
        last.smoothed, value, share_at((kLeastCutoff + kCutoffBySpeed * std::abs(last.speed)) / strength));
  };
  for (size_t i = 0; i < points.size(); ++i) {
    filter(points[i].x, points_[i][0]);
    filter(points[i].y, points_[i][1]);
    if (std::optional<float>& z = points[i].z) filter(*z, points_[i][2]);
  }
}

}  // namespace sluice
