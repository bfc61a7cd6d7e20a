#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pipelines/run/history/history.hpp"
#include "pipelines/run/run.hpp"

namespace sluice::run {

/// "FILE:LINE". All are equal, since settings that only moved in the file have not changed.
struct Place {
  std::string text;
  bool operator==(const Place& /*other*/) const { return true; }
  std::strong_ordering operator<=>(const Place& /*other*/) const { return std::strong_ordering::equal; }
};

/// A setting that names classes, which the stages before it must be able to give.
struct ClassUse {
  std::string setting;
  std::vector<std::string> classes;
  Place place;

  auto operator<=>(const ClassUse&) const = default;
};

struct ElementConfig {
  std::string factory;
  /// Checked against the element, with secrets filled in: never show them.
  std::map<std::string, std::string> properties;
  /// Changes when a file that a property names does.
  std::string file_versions;
  bool audio = false;
  Place place;
  std::vector<ClassUse> class_uses;
  bool home_assistant = false;  ///< of an output

  auto operator<=>(const ElementConfig&) const = default;
};

struct CameraConfig {
  std::string name;
  ElementConfig source;
  std::optional<ElementConfig> detect_source;
  std::vector<ElementConfig> stages;
  std::optional<ElementConfig> zones;  ///< the stage that watches the camera's own zones and lines
  std::string ignore;                  ///< polygons, as JSON; empty for none
  std::vector<ElementConfig> outputs;

  [[nodiscard]] const ElementConfig& analysed_source() const {
    return detect_source ? *detect_source : source;
  }
  /// That of a camera with two streams.
  [[nodiscard]] ElementConfig recorded_source() const;
  /// With the zones and the polygons to ignore.
  [[nodiscard]] std::vector<ElementConfig> all_stages() const;
  /// Fails if its settings do not fit together.
  void check() const;

  bool operator==(const CameraConfig&) const = default;
};

inline constexpr size_t kMaxCameras = 4000;
/// Fails if a camera cannot have that name.
void check_camera_name(const std::string& name);

struct Recording {
  bool snapshots = false;
  bool clips = false;
  std::vector<std::string> events;  ///< empty for all
  double before = 5;
  double after = 5;
  uint64_t quota = 0;         ///< bytes
  double days = 0;            ///< 0 for no limit
  std::optional<bool> sound;  ///< if unset, for the cameras that do not blur
};

struct Config {
  Endpoint listen;
  std::string token;
  std::string cert_file;  ///< both are empty without TLS
  std::string key_file;
  std::optional<Endpoint> restream;
  std::string state_dir;
  double watchdog = 60;
  Recording recording;
  HistorySettings history;
  std::optional<ElementConfig> home_assistant;  ///< the first output that announces itself
  CameraConfig usual;                           ///< the stages and outputs of a camera that names none
  std::vector<CameraConfig> cameras;            ///< of all shards

  [[nodiscard]] std::string spool_dir() const { return state_dir + "/spool"; }
};

/// Reads the file at `path`; the arguments give its name for messages, and replace its keys. Fails with the
/// line and the cause. The elements must be registered.
Config read_config(const std::string& path, const Arguments& arguments);

}  // namespace sluice::run
