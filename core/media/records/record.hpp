#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "core/media/results/audio_results.hpp"
#include "core/media/results/results.hpp"

namespace sluice {

/// Which frame or audio window a line is about.
struct Record {
  std::string stream;
  uint64_t frame = 0;
  std::optional<double> pts;  ///< seconds; null in JSON if the frame has no time
  std::chrono::system_clock::time_point utc;
  int width = 0;
  int height = 0;
  /// When a live frame came from the camera.
  std::optional<std::chrono::system_clock::time_point> captured;
};

/// As records give a time: "2024-05-01T12:00:00.250Z".
std::string utc_text(std::chrono::system_clock::time_point time);

/// One line of JSON, with its newline. Invalid UTF-8 becomes U+FFFD, and NaN or infinity becomes null.
std::string to_json_line(const Record& record, const FrameResults& results);
/// The same for a window, which has no width or height.
std::string to_json_line(const Record& record, const AudioWindow& window);

}  // namespace sluice
