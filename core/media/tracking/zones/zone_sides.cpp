#include "core/media/tracking/zones/zone_sides.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/media/results/polygon.hpp"

namespace sluice {
namespace {

/// Pixels: a point so near an edge or an end is on it.
constexpr double kOnTheEdge = 0.01;

double distance(const Keypoint& a, const Keypoint& b) {
  return std::hypot(double{a.x} - b.x, double{a.y} - b.y);
}

double squared_distance(const Keypoint& from, const Keypoint& to, const Keypoint& point) {
  const double x = double{to.x} - from.x;
  const double y = double{to.y} - from.y;
  const double along = std::clamp(
      ((point.x - from.x) * x + (point.y - from.y) * y) / std::max(x * x + y * y, 1e-12), 0.0, 1.0);
  const double off_x = from.x + along * x - point.x;
  const double off_y = from.y + along * y - point.y;
  return off_x * off_x + off_y * off_y;
}

/// The distance to the polygon's edge: negative inside.
double distance_outside(std::span<const Keypoint> polygon, const Keypoint& point) {
  double least = std::numeric_limits<double>::infinity();
  const Keypoint* from = &polygon.back();
  for (const Keypoint& to : polygon) {
    least = std::min(least, squared_distance(*from, to, point));
    from = &to;
  }
  return (contains(polygon, point) ? -1 : 1) * std::sqrt(least) - kOnTheEdge;
}

/// The distance to the nearest segment: positive on its right-hand side.
double distance_right(std::span<const Keypoint> line, const Keypoint& point) {
  constexpr double kTie = 1e-6;
  double least = std::numeric_limits<double>::infinity();
  double side = 0;
  for (size_t i = 0; i + 1 < line.size(); ++i) {
    const double squared = squared_distance(line[i], line[i + 1], point);
    const double depth = side_of(line[i], line[i + 1], point) / distance(line[i], line[i + 1]);
    // At a corner two segments are as near. The one that the point is squarer to tells the side.
    if (squared < least * (1 - kTie) || (squared <= least * (1 + kTie) && std::abs(depth) > std::abs(side))) {
      least = squared;
      side = depth;
    }
  }
  return side > 0 ? std::sqrt(least) : -std::sqrt(least);
}

/// How many more segments a step crosses to their right than to their left.
int crossings(std::span<const Keypoint> line, const Keypoint& from, const Keypoint& to) {
  int net = 0;
  for (size_t i = 0; i + 1 < line.size(); ++i) {
    const bool right = side_of(line[i], line[i + 1], to) > 0;
    if (right == (side_of(line[i], line[i + 1], from) > 0)) continue;
    const double start = side_of(from, to, line[i]) / distance(from, to);
    const double end = side_of(from, to, line[i + 1]) / distance(from, to);
    // A step through a corner crosses only one of its segments. One through an end of the line crosses it:
    // feet at the picture's edge do that.
    const bool at_an_end =
        (i == 0 && std::abs(start) <= kOnTheEdge) || (i + 2 == line.size() && std::abs(end) <= kOnTheEdge);
    if ((start > 0) != (end > 0) || at_an_end) net += right ? 1 : -1;
  }
  return net;
}

}  // namespace

void Sides::camera_moved(const Shift& by) { camera_ = {camera_.x + by.x, camera_.y + by.y}; }

Keypoint Sides::without_camera(const Keypoint& point) const {
  return {point.x - camera_.x, point.y - camera_.y};
}

double Sides::camera_error() const { return 0.1 * std::hypot(camera_.x, camera_.y); }

bool Sides::debounce(bool opposite, const ZonePosition& at, int inertia) {
  // What stands still does not begin to change sides, whatever its box does.
  opposite_ = opposite && (opposite_ > 0 || !at.still || !last_) ? opposite_ + 1 : 0;
  if (opposite_ == 1) opposite_since_ = at.seconds;
  if (opposite_ < inertia) return false;
  opposite_ = 0;
  camera_ = {};
  return true;
}

void ZoneSides::see(std::span<const Keypoint> polygon, const ZonePosition& at, int inertia,
                    std::vector<SideChange>& changes) {
  // The band lies outside, so that a narrow zone, or one at the picture's edge, can be entered.
  const auto is_opposite = [&](double outside, double error) {
    return in_ ? outside > at.margin + error : outside <= -error;
  };
  const double outside = distance_outside(polygon, at.point);
  bool opposite = is_opposite(outside, 0);
  const bool plain = in_ ? outside <= 0 : outside > at.margin;
  if (!last_ || (plain && has_side_)) camera_ = {};
  if (camera_error() > 0) {
    const double own = distance_outside(polygon, without_camera(at.point));
    // A new track's side is the one that it was first seen on, wherever the camera has swung since.
    opposite = has_side_ ? opposite && is_opposite(own, camera_error()) : opposite || is_opposite(own, 0);
  }
  has_side_ = has_side_ || !opposite;

  // At a low frame rate, an object that passes through may be seen inside only once. That counts as a visit
  // if it went onward: after a faulty box, it would be back where it came from.
  if (stride_from_ && last_ && !opposite) {
    const double whole = distance(*stride_from_, at.point);
    const double second = distance(last_->point, at.point);
    if (second > 2 * at.margin && whole >= std::max(second, distance(*stride_from_, last_->point))) {
      changes.push_back({true, last_->seconds});
      changes.push_back({false, at.seconds});
    }
  }
  if (debounce(opposite, at, inertia)) {
    in_ = !in_;
    has_side_ = true;
    changes.push_back({in_, opposite_since_});
  }
  const bool strides = !last_ || distance(last_->point, at.point) > 2 * at.margin;
  stride_from_.reset();
  if (!in_ && opposite_ == 1 && inertia == 2 && strides && outside < -at.margin / 2)
    stride_from_ = last_ ? last_->point : at.point;
  last_ = at;
}

void ZoneSides::finish(std::vector<SideChange>& changes) {
  const bool came_in = stride_from_ && last_ && distance(*stride_from_, last_->point) > 0;
  if (came_in || (in_ && opposite_ > 0)) changes.push_back({!in_, opposite_since_});
}

bool LineSides::see(std::span<const Keypoint> line, const ZonePosition& at, int inertia,
                    std::vector<SideChange>& changes) {
  constexpr double kLongestWait = 2;  // seconds
  const int before = net_;
  if (last_) net_ = std::clamp(net_ + crossings(line, last_->point, at.point), -1, 1);
  if (net_ != before) crossed_at_ = at.seconds;
  const double clear = at.margin / 2;
  bool opposite = false;
  bool given_up = false;
  past_ = false;
  if (net_ == 0) {
    const bool plain =
        (!approached_ || camera_error() > 0) && std::abs(distance_right(line, at.point)) >= clear;
    approached_ = approached_ || plain;
    if (plain || !last_) camera_ = {};
  } else {
    const double beyond = net_ * distance_right(line, at.point);
    const double own =
        camera_error() > 0 ? net_ * distance_right(line, without_camera(at.point)) - camera_error() : beyond;
    past_ = beyond >= 0 && own >= 0;
    // Someone who loiters on the line sways across it, so a return must take the whole box back.
    const double needed = net_ == -counted_ ? 2 * at.margin : clear;
    opposite = beyond >= needed && own >= needed;
    given_up = beyond >= clear && own < 0 && at.seconds - crossed_at_ > kLongestWait;
    // Otherwise it has gone back round an end.
    if (given_up || beyond < -clear) {
      net_ = 0;
      camera_ = {};
    }
  }
  if (debounce(opposite, at, inertia)) {
    changes.push_back({net_ > 0, crossed_at_});
    counted_ = std::exchange(net_, 0);
    past_ = false;
    approached_ = true;
  }
  last_ = at;
  return !given_up;
}

void LineSides::finish(std::vector<SideChange>& changes) {
  if (past_ && (approached_ || opposite_ > 0) && last_ && !last_->still)
    changes.push_back({net_ > 0, crossed_at_});
}

}  // namespace sluice
