#pragma once

#include "pipelines/process/chain.hpp"

// An MP4 as every browser plays it: H.264 in 4:2:0 with even sides, AAC, and the index first.

namespace sluice::process {

/// Ends a branch of raw video.
void add_film(Launch& launch, const std::string& path);
/// Ends a branch of raw audio, in a launch line that has a film.
void add_sound_of_film(Launch& launch);
/// Before the start: makes the film keep its first size and channels, and gives it times that rise.
void steady_film(const library::PipelineHost& host, bool with_sound);

}  // namespace sluice::process
