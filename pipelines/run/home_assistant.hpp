#pragma once

#include <functional>

#include "pipelines/run/config.hpp"
#include "pipelines/run/recording/snapshot.hpp"
#include "pipelines/run/status.hpp"

namespace sluice::run {

/// What Home Assistant is told of a camera.
struct CameraSummary {
  std::string name;
  std::string state;                   ///< as Camera::state gives it
  std::map<std::string, int> objects;  ///< by label
  /// With the history's totals as `in` and `out`.
  std::vector<ZoneCount> zones;
  std::shared_ptr<const Picture> snapshot;
  bool knows_totals = false;
};

/// Announces cameras by Home Assistant's MQTT discovery, and keeps their entities up to date, for as long as
/// the result lives. `cameras` is called on a thread of its own.
std::shared_ptr<void> announce_to_home_assistant(const ElementConfig& output, const std::string& state_dir,
                                                 std::function<std::vector<CameraSummary>()> cameras);

}  // namespace sluice::run
