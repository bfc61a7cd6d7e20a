#pragma once

// How the delivery of records is counted and reported, to a file or to a broker.

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/base/error.hpp"

namespace sluice {

/// The fields of the property `stats`.
struct DeliveryStats {
  uint64_t published = 0;
  uint64_t spooled = 0;
  uint64_t dropped = 0;
  bool connected = false;
};

/// Tells the user: a warning if there is `trouble`, or else an info message. Call it with no lock held.
using Report = std::function<void(const std::string& text, std::optional<Cause> trouble)>;

/// A state that an MQTT broker holds for its subscribers, as retained messages.
struct RetainedTopics {
  using Payloads = std::map<std::string, std::shared_ptr<const std::string>>;

  std::string client_id;  ///< unless the user has chosen one
  /// Reads "online" while there is a connection, and "offline" after it, however it ends.
  std::string availability;
  /// Asked several times a second. A topic that is no longer given is cleared, and one whose payload is
  /// empty is left as it is.
  std::function<Payloads()> wanted;
  std::vector<std::string> earlier;  ///< the topics that an earlier run may have left
  /// Told of the topics that the broker may hold, before any new one is sent.
  std::function<void(const std::vector<std::string>&)> remember;
  Report report;
};

/// Counts the records that were dropped, and says when that is worth a warning.
class DropCounter {
 public:
  void add(uint64_t count, std::string reason) {
    total_ += count;
    reason_ = std::move(reason);
  }

  [[nodiscard]] uint64_t total() const { return total_; }

  /// Empty if there are no new drops or, unless `at_once`, within a minute of the last warning.
  std::optional<std::string> take_warning(const std::string& output, bool at_once) {
    const auto now = std::chrono::steady_clock::now();
    if (total_ == reported_ || (!at_once && now < next_warning_)) return std::nullopt;
    reported_ = total_;
    next_warning_ = now + std::chrono::minutes(1);
    return fmt::format("{} records for {} have been dropped so far: {}", total_, output, reason_);
  }

 private:
  uint64_t total_ = 0;
  uint64_t reported_ = 0;
  std::string reason_;  ///< of the latest
  std::chrono::steady_clock::time_point next_warning_;
};

}  // namespace sluice
