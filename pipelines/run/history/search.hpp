#pragma once

#include <limits>
#include <map>
#include <set>
#include <vector>

#include "pipelines/run/history/database.hpp"
#include "pipelines/run/history/event.hpp"

namespace sluice::run {

/// Each list has the values that are wanted, or none for any.
struct Filter {
  std::set<std::string> cameras;
  std::set<std::string> types;  ///< tracks' summaries come only when this names them
  std::set<std::string> zones;
  std::set<std::string> labels;
  std::set<std::string> directions;
  Milliseconds from = 0;
  Milliseconds to = std::numeric_limits<Milliseconds>::max();  ///< itself left out

  [[nodiscard]] bool takes(const Counter& counter) const;
  [[nodiscard]] bool takes(const EventKind& kind) const;
};

struct Counts {
  struct Row {
    Milliseconds start;
    size_t counter;  ///< its place in `counters`
    InAndOut count;
  };

  std::vector<Counter> counters;
  std::vector<Row> rows;  ///< by time, and then by counter; none for a time without events
};

/// Answers questions from the history's file, on a connection of its own, so that the writer does not wait.
/// Make one for each question: it sees the file as it was then.
class HistorySearch {
 public:
  explicit HistorySearch(const std::string& path);

  /// By time, from the one that follows `after` in that order.
  [[nodiscard]] std::vector<StoredEvent> events(const Filter& filter, bool newest_first,
                                                std::optional<EventId> after, size_t most) const;
  /// In the order in which they were reported. It looks at up to `most`, and moves `serial` past those.
  [[nodiscard]] std::vector<StoredEvent> since(int64_t& serial, const Filter& filter, size_t most) const;
  /// Of each hour or day that the filter's span touches. Fails if that makes over `most` rows.
  [[nodiscard]] Counts counts(const Filter& filter, const Calendar& calendar, bool by_day, size_t most) const;
  [[nodiscard]] const std::map<int64_t, EventKind>& kinds() const { return kinds_; }

 private:
  [[nodiscard]] StoredEvent event_in(const Database::Statement& row) const;

  Database database_;
  std::map<int64_t, EventKind> kinds_;
};

}  // namespace sluice::run
