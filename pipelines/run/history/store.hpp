#pragma once

#include <map>
#include <vector>

#include "pipelines/run/history/database.hpp"
#include "pipelines/run/history/event.hpp"

namespace sluice::run {

/// What is written in one transaction, so that an event is counted exactly when it is stored.
struct Additions {
  std::vector<StoredEvent> events;
  std::map<std::pair<Counter, Milliseconds>, InAndOut> counts;  ///< by the start of the hour

  [[nodiscard]] bool empty() const { return events.empty() && counts.empty(); }
};

/// The writing side of the history's file. Every call waits for the disk.
class HistoryStore {
 public:
  using IsKept = std::function<bool(const std::string& recording)>;

  /// Makes the file, or brings it up to this release's version. An event whose recording `is_kept` stays.
  HistoryStore(const std::string& path, IsKept is_kept);

  /// Whether it has yet to be told of the recordings that were made before it.
  [[nodiscard]] bool is_new() const;
  /// With `first`, it is no longer new.
  void add(const Additions& additions, bool first = false) const;
  /// Takes over what can be read of a damaged history.
  void salvage(const std::string& path) const;

  [[nodiscard]] int64_t last_serial() const;
  [[nodiscard]] std::map<Counter, InAndOut> totals() const;
  /// Of the hours from `first` on, with all classes under the empty label.
  [[nodiscard]] std::map<Counter, InAndOut> totals_since(Milliseconds first) const;
  /// Those that have not ended, by the kind of event with which they began, and when they did.
  [[nodiscard]] std::map<EventKind, Milliseconds> outages() const;

  /// Deletes a few of the events from before `oldest`, or of the first if there are over `most_bytes`. Gives
  /// whether there may be more to delete.
  [[nodiscard]] bool trim(Milliseconds oldest, uint64_t most_bytes) const;
  /// Moves the log of changes into the file, and syncs that. With `empties`, the log gives up its room.
  void checkpoint(bool empties = false) const;

 private:
  Database database_;
};

}  // namespace sluice::run
