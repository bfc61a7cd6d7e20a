#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <thread>

namespace sluice {

/// A thread for calls that may never return, such as those into a driver. One user at a time.
class Worker {
 public:
  Worker();
  /// Never waits for a task: one that still runs is left to end alone, so it must own all that it touches.
  ~Worker();

  /// The worker must be idle.
  void start(std::function<void()> task);
  /// Whether it became idle in time. Throws, once, what the task threw.
  bool wait(std::chrono::nanoseconds limit);

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace sluice
