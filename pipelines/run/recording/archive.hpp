#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <thread>

#include "pipelines/run/recording/catalogue.hpp"

namespace sluice::run {

/// The folder of recordings, which only its owner can read. It is written on a thread of its own, so no
/// stream waits for the disk, and old recordings are deleted to keep it within its quota and its disk.
/// A recording is named by its path in the folder. Thread-safe.
class Archive {
 public:
  struct Counts {
    uint64_t bytes = 0;
    uint64_t saved = 0;
    uint64_t lost = 0;
  };

  struct Piece {
    uint64_t position = 0;
    std::string bytes;
  };

  /// A recording that is being written.
  struct File;

  /// Does not touch the disk. The destructor writes what is waiting.
  explicit Archive(std::string folder);

  /// Call it before any recording: the first call takes over those that are there. Until `bytes` is over 0,
  /// none is deleted. With 0 `days`, none is for its age.
  void set_limits(uint64_t bytes, double days);
  /// Marks a recording never to be deleted, or takes the mark away. It waits for the disk. Fails if there is
  /// no such recording, or the marked ones would take over half of the quota.
  void set_kept(const std::string& path, bool kept);

  /// Saves a file whole or not at all. `make` gives its contents, and holds about `weight` bytes until then.
  void save(std::string path, size_t weight, std::function<std::string()> make);

  /// Starts a file that is listed and can be read while it grows. It must be closed.
  static std::shared_ptr<File> create(std::string path);
  void write(const std::shared_ptr<File>& file, std::vector<Piece> pieces);
  void close(const std::shared_ptr<File>& file);
  /// Counts it as lost. What has been written stays, and later writes are ignored.
  void abandon(File& file, const std::string& cause);
  static bool has_failed(const File& file);
  /// A file of this size should go on in another, so that its camera has older ones to give up.
  [[nodiscard]] uint64_t file_limit() const;

  /// Waits for what is still to be written. False if that takes over `limit`.
  bool flush(std::chrono::milliseconds limit);

  /// Whether it is there, or waits to be written.
  [[nodiscard]] bool has(const std::string& path) const;
  [[nodiscard]] bool is_kept(const std::string& path) const;
  /// Where a recording is on the disk; null for any other path. It gives one that is waiting a moment.
  [[nodiscard]] std::optional<std::string> file_of(const std::string& path);
  /// See Catalogue.
  [[nodiscard]] std::vector<Catalogue::Entry> list(const std::string& prefix, const std::string& before,
                                                   bool only_kept, size_t most) const;
  [[nodiscard]] Counts counts() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Operation {
    std::shared_ptr<File> file;
    size_t weight = 0;
    std::function<void(File&)> action;  ///< left out if the file has failed
    bool closes = false;
  };

  struct Queue {
    std::deque<Operation> operations;
    size_t bytes = 0;
  };

  void take_over();
  void enqueue(Queue& queue, Operation operation);

  // On the writer's thread, which never touches the disk while it holds the mutex.
  void work(const std::stop_token& stop);
  void run_first(Queue& queue, std::unique_lock<std::mutex>& lock);
  void store(File& file, const std::vector<Piece>& pieces);
  void complete(File& file);
  void tidy();
  void measure_disk();
  bool make_room(const std::string& path, uint64_t growth);
  bool delete_one(const std::string& path, uint64_t growth);
  void delete_expired();
  void remove(const std::string& path);

  /// The most bytes that deletable recordings may take: by the disk alone, and by the quota too. Both need
  /// the mutex.
  [[nodiscard]] uint64_t disk_allowance() const;
  [[nodiscard]] uint64_t allowance() const;

  std::string folder_;
  std::once_flag taken_over_;

  /// Held from the choice of a file to delete until it has gone, and taken before `mutex_`.
  std::mutex deleting_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  Queue writes_;
  Queue saves_;
  bool losing_ = false;
  uint64_t quota_ = 0;
  double days_ = 0;
  std::multiset<std::string> coming_;  ///< a path for each operation that waits
  /// The disk's free bytes and the recordings' own, which writing and deleting them leaves the same.
  uint64_t room_ = std::numeric_limits<uint64_t>::max();
  Clock::time_point next_retry_;
  uint64_t saved_ = 0;
  uint64_t lost_ = 0;
  Catalogue catalogue_;

  // The writer's.
  Clock::time_point next_tidy_;
  bool warned_of_undeletable_ = false;
  bool warned_of_disk_ = false;
  std::jthread writer_;
};

}  // namespace sluice::run
