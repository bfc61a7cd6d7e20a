#include "core/media/tracking/stillness.hpp"

#include <algorithm>
#include <cmath>

#include "core/media/tracking/boxes.hpp"

namespace sluice {
namespace {

// An object stands still once its edges have kept within a share of its size for a time, with no trend.
constexpr double kSteadyShare = 0.2;
constexpr double kSteadySeconds = 0.95;
constexpr double kSteadyHits = 3;
constexpr double kStillSpeed = 0.08;  ///< sizes a second

/// Whether the box is shorter than at rest because the object is going out over the picture's edge.
bool slips_out(const Box& seen, const Box& rest, const Box& picture) {
  return std::ranges::any_of(kBoxAxes, [&](const BoxAxis& axis) {
    return axis.clipping(seen, picture).any() && seen.*axis.size < 0.7F * rest.*axis.size;
  });
}

}  // namespace

void Stillness::see(const Box& seen, const Box& picture, double now) {
  seen_at_ = now;
  check_rest(seen, picture);
  if (!rest_) look_for_rest(seen);
}

void Stillness::apply(const Stretch& stretch) {
  stretch.apply(first_);
  if (rest_) stretch.apply(*rest_);
}

void Stillness::check_rest(const Box& seen, const Box& picture) {
  if (!rest_) return;
  const float inside = containment(seen, grown(*rest_, 0.05F));
  // Something in front shortens one side. What moves away shrinks both ways.
  const bool keeps_a_side = std::max(seen.w / rest_->w, seen.h / rest_->h) >= 0.75F;
  strays_ = inside >= 0.75F && keeps_a_side && !slips_out(seen, *rest_, picture) ? 0 : strays_ + 1;
  // One odd box is noise, unless it is far off.
  if (strays_ < 2 && inside >= 0.4F) return;
  rest_.reset();
  strays_ = 0;
  trend_ = {};
}

void Stillness::look_for_rest(const Box& seen) {
  const auto edges_of = [&] {
    const double left = (seen.x - first_.x) / first_.w;
    const double top = (seen.y - first_.y) / first_.h;
    return std::array{left, top, left + seen.w / first_.w, top + seen.h / first_.h};
  };
  const auto mean = [&](size_t edge) { return trend_.edges[edge] / trend_.count; };
  bool steady = trend_.count > 0;
  for (size_t i = 0; steady && i < 4; ++i) steady = std::abs(edges_of()[i] - mean(i)) <= kSteadyShare;
  if (!steady) {
    first_ = seen;
    since_ = seen_at_;
    trend_ = {};
  }

  const double time = seen_at_ - since_;
  trend_.count += 1;
  trend_.times += time;
  trend_.squares += time * time;
  std::array<double, 4> speeds{};
  for (size_t i = 0; i < speeds.size(); ++i) {
    trend_.edges[i] += edges_of()[i];
    trend_.products[i] += edges_of()[i] * time;
    speeds[i] = trend_.products[i] - mean(i) * trend_.times;
  }
  if (trend_.count < kSteadyHits || time < kSteadySeconds) return;
  const double spread = trend_.squares - trend_.times * trend_.times / trend_.count;
  // The centre and the size, each as the mean of two edges, are less noisy than any one edge.
  const double across = std::abs(speeds[0] + speeds[2]);
  const double down = std::abs(speeds[1] + speeds[3]);
  const double growth = std::abs(speeds[2] - speeds[0] + speeds[3] - speeds[1]);
  if (std::max({across, down, growth}) / 2 >= kStillSpeed * spread) return;
  const auto at = [&](size_t edge) { return static_cast<float>(mean(edge)); };
  rest_ = Box{first_.x + at(0) * first_.w, first_.y + at(1) * first_.h, (at(2) - at(0)) * first_.w,
              (at(3) - at(1)) * first_.h};
}

}  // namespace sluice
