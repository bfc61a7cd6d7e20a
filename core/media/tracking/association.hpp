#pragma once

#include <span>

#include "core/media/tracking/track.hpp"

namespace sluice {

/// Matches a frame's detections to tracks, by setting each track's `match` and `link`. Like ByteTrack (Zhang
/// et al., 2022) it is a cascade of rounds, from the strongest evidence to the weakest.
void associate(std::span<Track> tracks, std::span<Observation> observations, const Box& picture, double now);

}  // namespace sluice
