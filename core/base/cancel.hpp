#pragma once

#include <chrono>
#include <functional>

namespace sluice {

/// While it lives, loops that this thread runs ask `wanted` before each turn, and fail once it says no.
class Cancellable {
 public:
  explicit Cancellable(std::function<bool()> wanted);
  ~Cancellable();
  Cancellable(const Cancellable&) = delete;
  Cancellable& operator=(const Cancellable&) = delete;

  /// Fails if the thread's work is no longer wanted.
  static void check();

  /// Waits on a condition variable, and fails as `check` does. It is not asked under the lock.
  static void wait(auto& changed, auto& lock, const auto& condition) {
    if (!is_in_force()) return changed.wait(lock, condition);
    while (!changed.wait_for(lock, std::chrono::milliseconds(50), condition)) {
      lock.unlock();
      check();
      lock.lock();
    }
  }

 private:
  static bool is_in_force();

  std::function<bool()> wanted_;
  const Cancellable* outer_;
};

}  // namespace sluice
