#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "elements/publish/delivery.hpp"
#include "elements/publish/line_writer.hpp"

namespace sluice::gst {

/// The lines that wait for one file or pipe, and the thread that writes them. No call waits for the file
/// longer than it says: a thread that hangs is left behind, and serves the next user if it comes back.
class LineQueue {
 public:
  using Clock = std::chrono::steady_clock;

  /// One user's lines. Only the queue may touch it.
  struct Tally {
    uint64_t written = 0;
    uint64_t waiting = 0;
  };
  using User = std::shared_ptr<Tally>;

  struct Status {
    DeliveryStats stats;           ///< `published` is of the user who asks; the rest are the file's
    bool broken_pipe = false;      ///< of standard output
    uint64_t failures = 0;         ///< how often lines that may not be dropped have failed
    std::optional<Error> failure;  ///< the last time
  };

  /// Everyone in the process who writes to the same file gets the same queue. What the file held is kept
  /// until the first line or, if its first user says `append`, for good. Fails if the path is wrong, but not
  /// for trouble that may pass. The arguments are `LineWriter`'s.
  static std::shared_ptr<LineQueue> join(const std::string& path, const std::string& name, bool append);

  LineQueue(const std::string& path, const std::string& name, bool append);

  /// Never waits. When too much waits, the oldest lines that are `droppable` go. If the file fails, those are
  /// tried again, and the others count as a failure. An empty line only has the file overwritten.
  void add(const User& user, std::string line, bool droppable);
  /// Waits a moment for the lines so far that may not be dropped. Returns whether they have gone or failed.
  bool await_undroppable(std::optional<uint64_t>& mark);
  /// Waits a moment for the user's lines. Returns whether they have gone, or none has for `timeout`.
  bool await_own(const User& user, Clock::duration timeout);
  /// Drops the user's lines that still wait.
  void abandon(const User& user);
  /// Ends what `join` began.
  void leave();

  [[nodiscard]] Status status(const User& user) const;
  /// Trouble, recovery and drops are each told once, to whichever user asks first. Drops are told at most
  /// once a minute. `at_once` is for the end of a stream: it tells them now, and leaves out a recovery.
  void report_changes(const Report& report, bool at_once);

 private:
  struct Line {
    std::string text;
    User user;             ///< null for one that is due again
    uint64_t ordinal = 0;  ///< 0 if it may be dropped
  };

  bool try_join(bool append);
  /// Fails if the path is wrong. Gives zeros if the file does not answer.
  LineWriter::Identity await_opening();
  void run();
  /// These need the lock.
  void write_next(std::unique_lock<std::mutex>& lock);
  void count_drop();
  void forget(const Line& line);
  void drop_if(const std::function<bool(const Line&)>& unwanted, bool counted);
  [[nodiscard]] std::string trouble() const;

  const std::string path_;
  const std::string name_;
  const Clock::time_point made_ = Clock::now();
  LineWriter writer_;  ///< the thread's

  mutable std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable progress_;
  size_t users_ = 1;
  bool replace_;  ///< the old contents have yet to go
  bool tried_ = false;
  bool retired_ = false;
  bool closed_ = false;
  std::optional<Error> wrong_path_;
  LineWriter::Identity identity_;
  std::deque<Line> lines_;
  size_t bytes_ = 0;
  const Line* writing_ = nullptr;
  bool abandoned_ = false;  ///< that line has been counted as dropped
  uint64_t ordinals_ = 0;
  std::set<uint64_t> undroppable_;
  Clock::time_point moved_ = Clock::now();      ///< when a line last went, or the first came
  std::optional<LineWriter::Failure> failure_;  ///< of the last attempt
  Status status_;
  bool trouble_reported_ = false;
  DropCounter drops_;
};

}  // namespace sluice::gst
