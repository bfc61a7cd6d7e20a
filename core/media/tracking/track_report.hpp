#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/media/results/results.hpp"
#include "core/media/tracking/moment.hpp"

namespace sluice {

struct TrackStatus {
  uint64_t id = 0;
  bool missed = false;   ///< its detector has looked, and did not see it
  bool still = false;    ///< it stands in one place, so a change in its box is noise, or something in front
  bool settled = false;  ///< it has been seen enough for its label to be trusted
  bool likely = false;   ///< its label will do where nothing but an event's text hangs on it
  bool awaits_whole = false;  ///< it is a new face or the like, whose owner may not have been found yet
  std::optional<ClassName> part_of;  ///< the class of the object that it belongs to, as a face to a person
};

/// What the tracker tells the zones. A track that is not listed is gone for good.
struct TrackReport {
  std::vector<TrackStatus> tracks;  ///< by id
  Shift camera;  ///< how far the camera's own motion has moved the scene since the last frame, in shares

  [[nodiscard]] const TrackStatus* find(uint64_t id) const {
    const auto found = std::ranges::lower_bound(tracks, id, {}, &TrackStatus::id);
    return found != tracks.end() && found->id == id ? &*found : nullptr;
  }
};

}  // namespace sluice
