#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "core/media/results.hpp"

namespace sluice {

/// What is published about one frame.
struct Record {
  std::string stream;
  uint64_t frame = 0;
  std::optional<double> pts;  ///< seconds; null in JSON if the frame has no time
  std::chrono::system_clock::time_point utc;
  int width = 0;
  int height = 0;
  bool inferred = true;
  std::span<const Object> objects;
};

/// One line of JSON, with its newline. Invalid UTF-8 becomes U+FFFD, and NaN or infinity becomes null.
std::string to_json_line(const Record& record);

}  // namespace sluice
