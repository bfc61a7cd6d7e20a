#pragma once

#include <deque>
#include <unordered_map>

#include "elements/drawing/pen.hpp"

namespace sluice::drawing {

/// Where tracked objects have been in the last seconds. It keeps a few dozen points for each track that was
/// seen in that time.
class Trails {
 public:
  explicit Trails(double seconds = 0) : seconds_(seconds) {}

  /// For every frame. Time never goes back.
  void advance(double now);
  /// Adds where a tracked object is now, and draws its trail.
  void draw(const Pen& pen, const Object& object, Colour colour);

 private:
  struct Step {
    Keypoint share;  ///< of the picture's width and height, so that a change of size does not move it
    double time = 0;
  };

  double seconds_;
  double now_ = 0;
  std::unordered_map<uint64_t, std::deque<Step>> tracks_;
};

}  // namespace sluice::drawing
