#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/media/results/results.hpp"
#include "pipelines/run/history/history.hpp"
#include "pipelines/run/recording/archive.hpp"

// What a worker knows of itself at one moment. None of it is secret from whoever has the token.

namespace sluice::run {

/// The upper bounds of the histogram of result ages, in seconds.
inline constexpr std::array kAgeBounds{0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 30.0};

/// The numbers in an element's `stats` property.
using Stats = std::map<std::string, double>;

/// A camera's video or its sound.
struct StreamStatus {
  std::string media;
  std::string state = "connecting";  ///< or "up", "down", "failed" or "ended"
  std::string cause;
  uint64_t results = 0;
  double rate = 0;  ///< results a second, lately
  double age = 0;   ///< of the last result
  double age_sum = 0;
  std::array<uint64_t, kAgeBounds.size() + 1> ages{};  ///< by bucket; the last has no bound
  Stats source;
};

struct CameraStatus {
  std::string name;
  std::string uri;
  std::vector<StreamStatus> streams;
  std::optional<StreamStatus> recorded;  ///< the stream that is only recorded, if there is one
  int width = 0;                         ///< of the frames that zones and masks are drawn on
  int height = 0;
  std::map<std::string, Stats> stages;
  std::vector<std::pair<std::string, Stats>> outputs;  ///< by URI
  uint64_t restarts = 0;
  std::string failed_device;           ///< the `device` of a stage whose error stopped the pipeline
  std::map<std::string, int> objects;  ///< by label, in the last frame that was looked at
  std::vector<ZoneCount> zones;
  std::map<EventKind, uint64_t> event_counts;
};

struct Status {
  std::vector<CameraStatus> cameras;
  std::map<std::string, bool> devices;
  std::map<std::string, Stats> outputs;
  Archive::Counts recordings;
  History::State history;
  uint64_t reloads = 0;
  std::string reload_error;  ///< why the last reload was refused, if it was
};

/// In Prometheus's text format.
std::string to_metrics(const Status& status);

}  // namespace sluice::run
