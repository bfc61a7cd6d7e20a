#pragma once

#include "core/media/tracking/kalman_filter.hpp"
#include "core/media/tracking/stillness.hpp"

namespace sluice {

/// Where one object is and where it is going. A detector boxes only what shows, so a box that the picture's
/// edge or something in front cuts short must not be taken for a change of size or speed.
class MotionModel {
 public:
  /// `picture` is the frame's own box.
  MotionModel(const Box& seen, const Box& picture, double now);

  void predict(double now);
  /// `manoeuvred` says that the box was found far from where it was expected. `noise` is as for the filter.
  void correct(const Box& seen, bool manoeuvred, double noise);
  /// The detector looked, and did not see it.
  void miss();
  /// The picture has a new size.
  void resize(const Box& picture);
  /// The camera has moved.
  void shift(const Shift& by);

  /// The whole object, with any part that is hidden or outside the picture.
  [[nodiscard]] Box box() const { return filter_.box(); }
  /// Its last box, moved with the camera since.
  [[nodiscard]] const Box& last_place() const { return last_place_; }
  [[nodiscard]] const KalmanFilter& filter() const { return filter_; }
  /// Whether it stands in one place.
  [[nodiscard]] bool still() const { return stillness_.rest().has_value(); }
  /// For how many seconds it had stood there when it was last seen.
  [[nodiscard]] double still_for() const { return stillness_.seconds(); }
  /// Whether it was last seen going out over the picture's edge.
  [[nodiscard]] bool leaving() const;
  /// Whether it went behind something, and has not yet come out whole.
  [[nodiscard]] bool emerging() const { return emerging_; }

 private:
  void follow(const Box& seen, bool manoeuvred, double noise);
  void note_shape(const Box& seen);

  KalmanFilter filter_;
  Stillness stillness_;
  Box picture_;
  Box last_;  ///< as it was last seen
  Box last_place_;
  double now_;
  double seen_at_;
  bool missed_ = false;

  // The filter as it was when the object last showed whole, carried forward since.
  KalmanFilter whole_;
  Box shape_;  ///< its usual size when whole
  double whole_at_;
  bool emerging_ = false;
};

}  // namespace sluice
