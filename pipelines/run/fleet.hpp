#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "pipelines/run/camera_thread.hpp"

namespace sluice::run {

/// What the probes and systemd's watchdog are told.
struct Health {
  bool started = false;  ///< the first file's models have been loaded
  bool stopping = false;
  std::string fault;      ///< what a restart of the process might cure; empty if nothing
  std::string not_ready;  ///< why the worker is of no use now; empty if it is
};

/// The cameras of one worker. One thread at a time calls `check` and `apply`; any may call the rest.
class Fleet {
 public:
  Fleet(const std::string& state_dir, Shard shard);

  /// Does all that `apply` does to find a mistake, and starts nothing.
  void check(const Config& config);
  /// Starts the cameras that are new or changed, and stops those that are gone. If it finds a mistake,
  /// nothing has changed. It blocks for as long as a model takes to load. `commit` is called when no mistake
  /// has been found and before anything changes, and may still fail.
  void apply(const Config& config, const std::function<void()>& commit);
  /// Stops the cameras for good, even during `apply`, and writes their recordings. False if that did not end
  /// in time: the process can then only exit at once.
  [[nodiscard]] bool stop();
  /// `error` is empty if the file was accepted.
  void note_reload(const std::string& error);

  /// Whether there are cameras, and all were files that have ended. It never blocks.
  [[nodiscard]] bool is_finished() const;
  /// It never blocks.
  [[nodiscard]] Health health() const;
  /// It asks every element, so it blocks if one does.
  [[nodiscard]] Status status() const;
  /// Null if there is no such camera, or it has given no frame.
  [[nodiscard]] std::shared_ptr<const Picture> picture(const std::string& camera) const;
  [[nodiscard]] Services& services() { return services_; }

 private:
  using Cameras = std::vector<std::shared_ptr<CameraThread>>;

  void watch(const std::string& devices);
  void configure_services(const Config& config);
  void announce(const Config& config);
  [[nodiscard]] std::vector<CameraSummary> summaries() const;
  void retire(const Cameras& leaving);
  [[nodiscard]] Cameras cameras() const;

  Shard shard_;
  Services services_;

  /// Never held over anything that may block.
  mutable std::mutex mutex_;
  bool started_ = false;
  bool stopping_ = false;
  std::chrono::duration<double> watchdog_{};
  Cameras cameras_;
  Cameras retired_;  ///< those that a reload has told to stop, until they have
  std::map<std::string, bool> devices_up_;
  /// By a stage's `device`: the devices that it stands for.
  std::map<std::string, std::vector<std::string>> members_;
  uint64_t reloads_ = 0;
  std::string reload_error_;

  std::vector<std::shared_ptr<void>> watches_;
  std::optional<ElementConfig> announced_;  ///< the output that `announcer_` was made of
  std::shared_ptr<void> announcer_;
};

}  // namespace sluice::run
