#include "core/media/tracking/motion.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/media/tracking/boxes.hpp"

namespace sluice {
namespace {

/// A box that has kept this share of one side, and less of the other, is cut short by something in front.
constexpr float kKeptShare = 0.8F;
/// After so many seconds, a box that is cut short is taken as the object's new shape.
constexpr double kLongestOcclusion = 3;
/// Under this share of its usual size, a side is plainly cut.
constexpr float kCutShare = 0.7F;
/// What is lost after it has shrunk to this share has gone behind something.
constexpr float kVanishing = 0.6F;

/// The shares of `whole`'s width and height that `seen` has, the lesser first.
std::pair<float, float> shares_of(const Box& seen, const Box& whole) {
  const float across = seen.w / whole.w;
  const float down = seen.h / whole.h;
  return {std::min(across, down), std::max(across, down)};
}

bool is_occluded(const Box& seen, const Box& whole) {
  const auto [lesser, greater] = shares_of(seen, whole);
  return lesser < kKeptShare && greater >= kKeptShare;
}

/// Gives the box that size along an axis, holding its start or else its end.
void set_size(Box& box, const BoxAxis& axis, float size, bool hold_start) {
  if (!hold_start) box.*axis.from += box.*axis.size - size;
  box.*axis.size = size;
}

}  // namespace

MotionModel::MotionModel(const Box& seen, const Box& picture, double now)
    : filter_(seen),
      picture_(picture),
      last_(seen),
      last_place_(seen),
      now_(now),
      seen_at_(now),
      whole_(seen),
      shape_(seen),
      whole_at_(now) {
  stillness_.see(seen, picture, now);
}

void MotionModel::predict(double now) {
  const double seconds = now - std::exchange(now_, now);
  if (missed_ && still()) return;
  filter_.predict(seconds);
  whole_.predict(seconds);
}

void MotionModel::miss() {
  if (std::exchange(missed_, true)) return;
  if (const std::optional<Box> rest = stillness_.rest()) {
    filter_ = whole_ = KalmanFilter(*rest);
  } else if (shares_of(last_, shape_).first < kVanishing && whole_at_ < seen_at_) {
    // Its box shrank as it went behind something, which made it seem to slow down.
    filter_ = whole_;
    emerging_ = true;
  }
  filter_.hold_size();
}

void MotionModel::correct(const Box& seen, bool manoeuvred, double noise) {
  stillness_.see(seen, picture_, now_);
  if (const std::optional<Box> rest = stillness_.rest(); rest && is_occluded(seen, *rest)) {
    filter_ = whole_ = KalmanFilter(*rest);
  } else {
    follow(seen, manoeuvred, noise);
  }
  last_ = last_place_ = seen;
  seen_at_ = now_;
  missed_ = false;
}

void MotionModel::follow(const Box& seen, bool manoeuvred, double noise) {
  Box state = filter_.box();
  Box measured = seen;
  emerging_ = emerging_ && is_occluded(seen, state) && now_ - whole_at_ < 2 * kLongestOcclusion;
  const Shift velocity = filter_.velocity();
  // At a low rate, it goes from whole to half hidden in one step.
  const bool cut =
      now_ - seen_at_ >= kLowRateStep && is_occluded(seen, shape_) && now_ - whole_at_ < kLongestOcclusion;
  bool clipped = false;
  for (const BoxAxis& axis : kBoxAxes) {
    const Clipping now = axis.clipping(seen, picture_);
    const Clipping before = axis.clipping(last_, picture_);
    const float size = std::max(state.*axis.size, seen.*axis.size);
    // Only the edge that shows tells how the object moves.
    if (now.start != now.end) {
      set_size(measured, axis, size, now.end);
      if (before.any()) set_size(state, axis, size, before.start == before.end ? now.end : before.end);
    } else if (before.start != before.end && !now.any()) {
      set_size(state, axis, seen.*axis.size, before.end);
    } else if (emerging_ && seen.*axis.size < kKeptShare * size) {
      set_size(measured, axis, size, velocity.*axis.shift < 0);
    } else if (cut && seen.*axis.size < kCutShare * shape_.*axis.size) {
      const float start = seen.*axis.from - state.*axis.from;
      const float end = start + seen.*axis.size - state.*axis.size;
      set_size(measured, axis, size, std::abs(start) < std::abs(end));
    }
    clipped = clipped || now.any() || before.any();
  }
  if (clipped) filter_.place(state);
  if (manoeuvred) {
    const Keypoint from = centre_of(state);
    const Keypoint to = centre_of(measured);
    filter_.allow_manoeuvre(std::hypot((to.x - from.x) / state.w, (to.y - from.y) / state.h),
                            now_ - seen_at_);
  }
  filter_.correct(measured, noise);
  if (clipped) filter_.hold_size();
  if (!emerging_) note_shape(clipped ? measured : seen);
}

void MotionModel::note_shape(const Box& seen) {
  constexpr float kWholeShare = 0.9F;
  constexpr double kShapeMemory = 1;  // seconds
  const auto [lesser, greater] = shares_of(seen, shape_);
  // What moves away shrinks both ways alike.
  const bool whole = lesser >= kWholeShare * std::min(greater, 1.0F);
  if (!whole && now_ - whole_at_ < kLongestOcclusion) return;
  const auto weight = whole ? static_cast<float>(std::min((now_ - seen_at_) / kShapeMemory, 1.0)) : 1;
  // What comes into view grows quickly.
  for (const BoxAxis& axis : kBoxAxes) {
    const float change = seen.*axis.size - shape_.*axis.size;
    shape_.*axis.size += change * (change > 0 ? std::max(weight, 0.3F) : weight);
  }
  whole_ = filter_;
  whole_.hold_size();
  whole_at_ = now_;
}

bool MotionModel::leaving() const {
  constexpr float kLeastSpeed = 0.15F;  // sizes a second
  if (still()) return false;
  const Shift velocity = filter_.velocity();
  const Box whole = filter_.box();
  if (containment(whole, picture_) < 0.1F) return true;
  return std::ranges::any_of(kBoxAxes, [&](const BoxAxis& axis) {
    const float speed = velocity.*axis.shift / whole.*axis.size;
    const Clipping clipping = axis.clipping(last_, picture_);
    const bool outwards = (clipping.start && speed < -kLeastSpeed) || (clipping.end && speed > kLeastSpeed);
    return outwards && intersection(whole, picture_).*axis.size < whole.*axis.size / 2;
  });
}

void MotionModel::resize(const Box& picture) {
  const Stretch stretch = Stretch::between(picture_, picture);
  picture_ = picture;
  for (KalmanFilter* filter : {&filter_, &whole_}) filter->scale(stretch.across, stretch.down);
  for (Box* box : {&last_, &last_place_, &shape_}) stretch.apply(*box);
  stillness_.apply(stretch);
}

void MotionModel::shift(const Shift& by) {
  const Stretch move{1, 1, by.x, by.y};
  for (KalmanFilter* filter : {&filter_, &whole_}) {
    Box box = filter->box();
    move.apply(box);
    filter->place(box);
  }
  move.apply(last_place_);
  stillness_.apply(move);
}

}  // namespace sluice
