#pragma once

#include <mutex>
#include <nlohmann/json.hpp>

#include "pipelines/run/fleet.hpp"

namespace sluice::run {

inline constexpr const char* kShardedCameras = "with --shard, the cameras are changed only in the site file";

/// The site file with what has been changed through the API, which outranks it key by key and is kept in the
/// state folder. Thread-safe. A call that changes something blocks until the cameras have been started, and
/// if it fails, nothing has changed.
class Site {
 public:
  /// Workers that share a file must agree on its cameras, so those of a `sharded` one cannot be changed.
  Site(Fleet& fleet, const std::string& state_dir, bool sharded);

  /// The file with the changes that are stored. It starts nothing.
  [[nodiscard]] Config combined(const Config& file) const;
  /// At the start, and at each reload.
  void load(const Config& file);

  [[nodiscard]] bool is_sharded() const { return sharded_; }
  /// `cameras`, and the names of the file's cameras that were `removed`.
  [[nodiscard]] nlohmann::json list() const;
  [[nodiscard]] nlohmann::json camera(const std::string& name) const;
  /// Gives whether the camera is new.
  bool put(const std::string& name, const nlohmann::json& body);
  void remove(const std::string& name);
  /// Makes one of the file's cameras as the file has it, or forgets the changes to one that it had.
  void reset(const std::string& name);

 private:
  struct Change {
    std::string name;
    bool added = false;  ///< it is there even if the file has no such camera
    bool removed = false;
    nlohmann::json settings = nlohmann::json::object();

    bool operator==(const Change&) const = default;
  };
  using Changes = std::vector<Change>;

  struct State {
    Config file;
    Changes changes;
    Config combined;
  };

  [[nodiscard]] Changes read_changes() const;
  void write_changes(const Changes& changes) const;
  [[nodiscard]] Config combine(const Config& file, const Changes& changes) const;
  /// Replaces that camera's change. Needs `changing_`.
  void commit(const State& before, const Change& change);
  /// Fails until the first `load` is done.
  [[nodiscard]] std::shared_ptr<const State> state() const;
  static nlohmann::json to_json(const State& state, const CameraConfig& camera);

  Fleet* fleet_;
  std::string path_;
  bool sharded_;
  std::mutex changing_;  ///< taken before `mutex_`
  mutable std::mutex mutex_;
  std::shared_ptr<const State> state_;
};

}  // namespace sluice::run
