#pragma once

#include <span>

#include "core/media/tracking/track.hpp"

namespace sluice {

/// Mends broken tracks. Each of `newcomers`, which are about to get an id, takes the id of a lost track
/// nearby if it can be the same object. The lost track is left with neither id nor hits.
void relink(std::span<Track> tracks, std::span<Track* const> newcomers, const Box& picture, double now);

}  // namespace sluice
