#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/frame/frame.hpp"

namespace sluice::cli {

/// Decodes a video or a picture and shows `visit` at most `count` of its frames, evenly spread. `phase`, in
/// 0..1, says where in each interval; without one they are the first. Fails, naming the file, if it gives no
/// frame or ends too soon because it is cut. Frames are upright.
void visit_frames(const std::string& path, int count, std::optional<double> phase,
                  const std::function<void(const Frame&)>& visit);

/// Decodes at most that many samples of a recording, as mono at `rate`. Fails, naming the file, if it gives
/// none.
std::vector<float> read_sound(const std::string& path, int rate, size_t most);

}  // namespace sluice::cli
