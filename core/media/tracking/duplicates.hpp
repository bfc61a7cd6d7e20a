#pragma once

#include <set>
#include <span>
#include <vector>

#include "core/media/tracking/track.hpp"

namespace sluice {

/// The detector's own class and box of an object that the tracker has not changed.
Detection detection_of(const Object& object, double ago = 0);

/// Detectors suppress overlapping boxes class by class, so one object can come as several. This merges each
/// such group into its most confident box, and removes the other detections. Boxes that continue two tracks
/// which have been seen apart stay two. Gives the objects that were merged into others.
std::set<const Object*> merge_duplicates(std::vector<Observation>& observations,
                                         std::span<const Track> tracks);

}  // namespace sluice
