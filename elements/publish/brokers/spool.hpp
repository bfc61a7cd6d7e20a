#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/base/error.hpp"
#include "core/base/reserve.hpp"
#include "elements/publish/brokers/link.hpp"

struct sqlite3;

namespace sluice::brokers {

/// The file cannot be trusted any more. Closing it changes nothing in it.
class SpoolDamaged : public Error {
 public:
  using Error::Error;
};

/// The file is not ours to use: it is locked, another program's, or a later release's.
class SpoolTaken : public Error {
 public:
  using Error::Error;
};

/// Called often during long work, so that a slow disk can be told from a hung one.
using Heartbeat = std::function<void()>;

/// Messages with consecutive numbers in an SQLite file, which nobody else can open meanwhile. One thread at a
/// time uses it. docs/internals/formats.md gives the format.
class Spool {
 public:
  /// A spool holds the numbers above `removed` and up to `last`.
  struct Extent {
    uint64_t removed = 0;
    uint64_t last = 0;
    uint64_t bytes = 0;

    [[nodiscard]] uint64_t count() const { return last - removed; }
  };

  /// An empty `path` keeps them in memory. A file that is not a sound spool is refused, and left as it is.
  /// If `thorough`, every record is read to know; else some damage shows only in `read`.
  explicit Spool(std::string path, Heartbeat heartbeat = {}, bool thorough = false);
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const Extent& extent() const { return extent_; }

  /// The messages that follow the number `after`, until they reach `most_bytes`.
  [[nodiscard]] std::vector<Message> read(uint64_t after, size_t most_bytes) const;

  /// Removes the numbers up to `done`, adds `messages` under the numbers that follow both that and the last,
  /// and then removes the oldest until the rest fit. It does all of this durably, or fails and does none.
  void update(uint64_t done, std::span<const Message> messages = {}, uint64_t most_bytes = UINT64_MAX);

  /// Sets room aside on the disk, for `update` to use once the disk is full. Call it again to top it up.
  void reserve(uint64_t bytes);

 private:
  struct Close {
    void operator()(sqlite3* database) const;
  };

  void open();
  void check_format(bool thorough);
  void commit(uint64_t done, std::span<const Message> messages, uint64_t most_bytes);
  [[nodiscard]] uint64_t bytes_used() const;
  /// Runs one statement, and gives the first value of its result, or 0.
  int64_t run(const std::string& sql) const;

  std::string path_;
  Heartbeat heartbeat_;
  std::unique_ptr<sqlite3, Close> database_;
  std::optional<Reserve> reserve_;  ///< goes first: closing the database may need the room
  Extent extent_;
};

}  // namespace sluice::brokers
