#pragma once

#include <map>
#include <variant>
#include <vector>

#include "core/media/tracking/track_report.hpp"
#include "core/media/tracking/zones/zone_config.hpp"
#include "core/media/tracking/zones/zone_sides.hpp"

namespace sluice {

/// Turns one stream's tracks into events and counts.
class ZoneWatcher {
 public:
  enum class Ending : uint8_t { gap, end_of_stream };

  explicit ZoneWatcher(const std::vector<Zone>& zones);

  /// Appends this frame's events, and every zone's counts.
  void update(FrameResults& results, const Moment& now);
  /// Ends every visit at its last detection, and appends the events and counts. `seconds` is the time that
  /// their `ago` counts from. At the end of the stream the leaves go in `closed`, and the counts are without
  /// them.
  void close(FrameResults& results, double seconds, Ending ending);
  /// Forgets all tracks and counts, without events.
  void reset();

  /// The names of those that lie wholly outside the picture. Call after `update`.
  [[nodiscard]] std::vector<std::string> out_of_frame() const;
  /// The names of those that were drawn in pixels for a picture of other proportions than the last frame's.
  [[nodiscard]] std::vector<std::string> distorted() const;
  /// Whether a crossing has been left out because only the camera's motion made it.
  [[nodiscard]] bool camera_swept_a_line() const { return camera_swept_; }

 private:
  /// One track, as one zone or line knows it.
  struct Visit {
    std::variant<ZoneSides, LineSides> sides;
    std::vector<SideChange> changes;  ///< that wait for its label to settle
    std::string label;
    int stage = kNoStage;
    bool wanted = false;    ///< by its class, and as no part of something that is
    bool reported = false;  ///< the tracker's report lists it
    bool missed = false;    ///< since it was last seen
    double seen_at = 0;
    double present_at = 0;  ///< when it last had a box, if only a predicted one
    bool in = false;
    bool counted = false;  ///< it is in the zone's `inside`
    double since = 0;      ///< when it was counted in
    double watched = 0;    ///< the seconds since then for which it was in sight
    bool dwelt = false;
  };

  struct Watch {
    Zone zone;
    bool tells_apart = false;  ///< it counts some classes apart from others, so it waits for labels to settle
    std::vector<Keypoint> points;  ///< in the pixels of the first frame, as are all positions here
    ZoneCount count;
    std::map<uint64_t, Visit> visits;
    std::optional<double> crowded_at;  ///< when it last held more than its capacity
  };

  class Step;

  [[nodiscard]] ZoneCount count_of(const Watch& watch) const;

  std::vector<Watch> watches_;
  std::optional<Moment> first_;
  Moment now_;
  bool camera_swept_ = false;
};

}  // namespace sluice
