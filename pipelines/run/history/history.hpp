#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/base/reserve.hpp"
#include "pipelines/run/history/store.hpp"

namespace sluice::run {

struct HistorySettings {
  double days = 0;                 ///< 0 for no limit
  uint64_t quota = 2'000'000'000;  ///< bytes
  Calendar calendar;
};

/// A site's events and counts. They are written on a thread of its own, and wait in memory while the file
/// cannot be opened or written, so no camera ever waits for it. Thread-safe.
class History {
 public:
  struct Sources {
    HistoryStore::IsKept is_kept;
    /// The events that a new history starts with. They need no serial.
    std::function<std::vector<StoredEvent>()> earlier_events;
  };

  struct State {
    std::map<Counter, InAndOut> totals;  ///< since the history began
    bool readable = false;               ///< if not, the totals are only of what waits
    size_t waiting = 0;                  ///< events
    uint64_t lost = 0;
    std::string problem;  ///< why it cannot be written; empty if it can
  };

  /// Does not touch the disk.
  explicit History(std::string path) : path_(std::move(path)) {}

  void configure(const HistorySettings& settings);
  /// Opens the file, and waits a moment for that. It does nothing a second time.
  void start(Sources sources);
  /// Waits for what has been added to be on the disk. False if that takes over `limit`, or fails in a file
  /// that could be opened.
  bool flush(std::chrono::milliseconds limit);

  /// Gives the event its serial, and counts it.
  EventId add(StoredEvent event);
  /// Takes note that a stream is down, and gives whether that is news.
  bool begin_outage(const EventKind& down, Milliseconds time);
  /// Takes note that it is up. Gives when it went down, if it was.
  std::optional<Milliseconds> end_outage(const EventKind& down);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Fails with the problem if there is no file to read.
  void require_readable() const;
  /// Tells that a reader has found the file damaged.
  void report_damage(const std::string& cause);
  /// That of the last event in the file.
  [[nodiscard]] int64_t written_serial() const { return written_serial_; }
  [[nodiscard]] Calendar calendar() const;
  [[nodiscard]] State state() const;
  /// Of all classes, since the site's midnight.
  [[nodiscard]] InAndOut today(const std::string& camera, const std::string& zone) const;

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  /// Needs the mutex.
  int64_t next_serial();

  // On the writer's thread, which never touches the disk while it holds the mutex.
  void work(const std::stop_token& stop);
  void attempt(bool closing);
  void open();
  void write();
  void tidy();
  void recount_today(const Calendar& calendar);
  void with_room(const std::function<void()>& step);
  void set_aside(const std::string& cause);

  const std::string path_;
  std::atomic<int64_t> written_serial_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  HistorySettings settings_;
  Additions waiting_;
  State state_;
  std::map<Counter, InAndOut> today_;  ///< under the empty label
  std::map<EventKind, Milliseconds> outages_;
  int64_t serial_ = 0;
  std::string damage_;
  uint64_t rounds_ = 0;  ///< of the writer, finished
  uint64_t flush_round_ = 0;
  bool in_round_ = false;
  Clock::time_point next_tidy_;

  // The writer's.
  Sources sources_;
  std::optional<Reserve> reserve_;
  std::optional<HistoryStore> store_;
  std::string to_salvage_;
  std::jthread writer_;
};

}  // namespace sluice::run
