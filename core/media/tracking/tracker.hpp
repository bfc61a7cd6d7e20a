#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "core/media/results/results.hpp"
#include "core/media/tracking/clutter.hpp"
#include "core/media/tracking/moment.hpp"
#include "core/media/tracking/track.hpp"

namespace sluice {

struct TrackerOptions {
  float threshold = 0.4F;  ///< a less confident detection can continue a track, but not begin one
  unsigned min_hits = 2;   ///< detections in a row before an id is given; one is enough in the first frame
  double max_age = 2;      ///< seconds for which a moving track that is out of sight can be found again
  double still_age = 300;  ///< the most seconds for which one that stood still can be
  double coast = 0;        ///< seconds for which its predicted box is still reported
};

/// Follows the top-level objects of one stream, by tracking-by-detection: each frame it predicts the tracks,
/// associates detections with them, updates those that matched and gives an id to those that have lasted.
class Tracker {
 public:
  /// Of a frame's objects, the most confident so many are followed. The rest pass with no track.
  static constexpr size_t kMaxObjects = 5000;
  /// Beyond this many tracks, those out of sight for longest are forgotten early.
  static constexpr size_t kMaxTracks = 2 * kMaxObjects;

  explicit Tracker(const TrackerOptions& options) : options_(options), clutter_filter_(options.threshold) {}

  /// Merges the boxes that show one object, sets tracks and their labels, appends a predicted object for each
  /// that a stage which skipped the frame last saw, and sets `results.tracks`. `camera` is how far the
  /// camera's own motion has moved the scene since the last frame, in pixels.
  ///
  /// Gives how many objects come before those that it appended.
  size_t update(FrameResults& results, const Moment& now, const Shift& camera = {});
  /// Forgets all tracks. Their ids are not used again.
  void reset();

  [[nodiscard]] bool has_tracks() const { return !tracks_.empty(); }
  /// Where the tracks that were lately seen were in the last frame.
  [[nodiscard]] std::vector<Box> boxes_in_sight() const;
  /// Whether confident detections keep coming and going without getting a track.
  [[nodiscard]] bool is_failing_to_link() const;

 private:
  void advance(const FrameResults& results, const Moment& now, const Shift& camera);
  void forget_old();
  [[nodiscard]] bool is_gone(const Track& track) const;
  std::vector<Observation> observations_of(FrameResults& results);
  void continue_track(Track& track, const FrameResults& results);
  [[nodiscard]] bool is_ready(const Track& track) const;
  void confirm(const FrameResults& results, double step);
  void append_predictions(std::vector<Object>& objects) const;
  void report(FrameResults& results, const Shift& camera) const;

  TrackerOptions options_;
  ClutterFilter clutter_filter_;
  std::vector<Track> tracks_;
  std::vector<Object> surplus_;  ///< the objects beyond kMaxObjects, kept for frames that their stage skips
  Moment now_;
  std::set<int> stages_seen_;  ///< those that have run since the start, and kNoStage
  uint64_t last_id_ = 0;
  /// For each stage, the running mean of the logarithm of 1 - confidence over the detections of tracks.
  std::map<int, double> mean_log_false_;
  double unlinked_ = 0;  ///< recent confident detections that got no track, less a few for each track made
};

}  // namespace sluice
