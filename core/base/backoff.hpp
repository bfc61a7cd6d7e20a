#pragma once

#include <algorithm>
#include <chrono>

namespace sluice {

/// Exponential back-off: how long to wait before trying again.
struct Backoff {
  using Duration = std::chrono::steady_clock::duration;

  Duration first;
  Duration longest;

  /// `retries` counts the earlier waits since the last success. Each doubles the next.
  [[nodiscard]] constexpr Duration after(unsigned retries) const {
    Duration wait = first;
    for (; retries > 0 && wait < longest; --retries) wait *= 2;
    return std::min(wait, longest);
  }
};

}  // namespace sluice
