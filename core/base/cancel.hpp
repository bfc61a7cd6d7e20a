#pragma once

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

 private:
  std::function<bool()> wanted_;
  const Cancellable* outer_;
};

}  // namespace sluice
