#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "core/base/task_queue.hpp"
#include "core/runtime/job.hpp"

namespace sluice {

/// One model at several batch sizes, so that a device can take whatever is waiting. A size is compiled in the
/// background once that many pictures have had to wait, so a light load never pays for it. Thread-safe.
class BatchLadder {
 public:
  /// Gives the model at that size, or nothing if it cannot be had. It may also throw for that.
  using Compile = std::function<std::optional<Engine>(int size)>;

  /// `sizes` rise, and are all over `single`'s capacity.
  BatchLadder(Engine single, const std::vector<int>& sizes, Compile compile);
  /// Cancels what is being compiled, and waits for that.
  ~BatchLadder();

  /// The largest engine that is ready and that so many pictures fill more than half, or else the single one.
  /// It never blocks for long.
  Engine engine_for(size_t waiting);
  /// The capacity of the largest engine that is ready.
  [[nodiscard]] size_t largest_ready() const { return largest_ready_; }
  /// The largest capacity that it may come to have.
  [[nodiscard]] size_t largest() const { return rungs_.back().size; }

 private:
  struct Rung {
    size_t size = 0;
    bool tried = false;
    std::optional<Engine> engine;
  };

  void build_next();

  const Engine single_;
  const Compile compile_;
  std::mutex mutex_;
  std::vector<Rung> rungs_;
  size_t peak_ = 0;  ///< the most that have waited at once
  bool building_ = false;
  std::atomic<size_t> largest_ready_;
  std::atomic<bool> stopping_ = false;
  TaskQueue<> builder_{"sluice-batches"};
};

}  // namespace sluice
