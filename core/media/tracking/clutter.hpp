#pragma once

#include <map>

#include "core/media/tracking/track.hpp"

namespace sluice {

/// Finds static clutter: the signs, posts and coats that a detector takes for people in every frame. Those
/// score lower than the people who walk about, and never move. Other classes are not judged, since a faint
/// car that never moves is most likely parked.
class ClutterFilter {
 public:
  /// `threshold` is the least confidence that begins a track.
  explicit ClutterFilter(float threshold) : threshold_(threshold) {}

  /// Call for each detection of a track, after its motion and vote have taken it in. Sets `track.faint`.
  void see(Track& track);

 private:
  struct Mean {
    double value = 0;
    double count = 0;
  };

  double threshold_;
  /// For each stage, the running mean of the confidence of people who have moved.
  std::map<int, Mean> usual_;
};

}  // namespace sluice
