#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/media/results/results.hpp"
#include "core/media/tracking/moment.hpp"

// Which side of a zone's edge or of a line one track is on, in spite of the jitter in its boxes.

namespace sluice {

/// One detection of a track.
struct ZonePosition {
  Keypoint point;
  double margin = 0;  ///< the width of the band at an edge, in pixels
  double seconds = 0;
  bool still = false;  ///< the tracker says that it has not moved
};

struct SideChange {
  bool in = false;
  double seconds = 0;  ///< when it was first seen on the new side
};

/// The debouncing that zones and lines share. A change counts after `inertia` detections in a row, and only
/// if the track's own motion explains it, not the camera's.
class Sides {
 public:
  /// Call for every frame, with the camera's shift in pixels.
  void camera_moved(const Shift& by);

 protected:
  /// Counts a detection that is, or is not, on the other side. Gives whether there are now enough.
  bool debounce(bool opposite, const ZonePosition& at, int inertia);
  /// Where the point would be if the camera had stayed put.
  [[nodiscard]] Keypoint without_camera(const Keypoint& point) const;
  /// How far off that may be.
  [[nodiscard]] double camera_error() const;

  std::optional<ZonePosition> last_;
  int opposite_ = 0;  ///< detections in a row on the other side
  double opposite_since_ = 0;
  Shift camera_;  ///< since the track was last plainly on its side
};

class ZoneSides : public Sides {
 public:
  /// Appends any changes.
  void see(std::span<const Keypoint> polygon, const ZonePosition& at, int inertia,
           std::vector<SideChange>& changes);
  /// The track has ended. What it was last seen doing counts, though no further detection bears it out.
  void finish(std::vector<SideChange>& changes);
  /// Whether it is inside, and the last detection agrees.
  [[nodiscard]] bool plainly_in() const { return in_ && opposite_ == 0; }

 private:
  bool in_ = false;
  bool has_side_ = false;
  /// Set if only the last detection was deep inside: the position before it, or its own if it was the first.
  std::optional<Keypoint> stride_from_;
};

class LineSides : public Sides {
 public:
  /// Appends any crossing. Gives false if it has given up one that only the camera's motion made.
  bool see(std::span<const Keypoint> line, const ZonePosition& at, int inertia,
           std::vector<SideChange>& changes);
  /// The track has ended. Whoever vanishes just past a line, as in a doorway, has crossed it.
  void finish(std::vector<SideChange>& changes);

 private:
  int net_ = 0;  ///< crossings inwards less those outwards, since the last that counted
  double crossed_at_ = 0;
  int counted_ = 0;          ///< the `net_` of the last crossing that counted
  bool approached_ = false;  ///< it has been clear of the line on the side that it comes from
  bool past_ = false;        ///< it was last seen on the other side, by its own motion
};

}  // namespace sluice
