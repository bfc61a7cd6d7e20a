#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "pipelines/run/camera.hpp"

namespace sluice::run {

/// Starts, restarts and stops one camera on a thread of its own, so that an element that blocks there holds
/// up nothing else. Thread-safe. Only the destructor waits for the camera.
class CameraThread {
 public:
  using Clock = Camera::Clock;

  /// What the thread last saw of its camera.
  struct Vitals {
    bool active = false;     ///< the thread has started and not ended
    bool stopping = false;   ///< it has been told to stop
    Clock::time_point seen;  ///< when it last looked, or was told to stop
    Clock::duration lag{};
    Clock::time_point last_able;  ///< when the camera was last up, or still connecting
    std::optional<Clock::time_point> failed_since;
  };

  CameraThread(const CameraConfig& config, Services& services) : camera_(config, services) {}
  ~CameraThread() { stop(); }

  [[nodiscard]] Camera& camera() { return camera_; }

  /// Waits a moment for the pipeline to start, so that cameras load their models in turn. It does nothing a
  /// second time, or after `stop`.
  void start();
  void stop();
  [[nodiscard]] Vitals vitals() const;

 private:
  void run();

  Camera camera_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Vitals vitals_;
  bool ticked_ = false;
  std::jthread thread_;
};

}  // namespace sluice::run
