#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/base/error.hpp"
#include "core/runtime/counters.hpp"
#include "core/runtime/job.hpp"

namespace sluice {

class BatchLadder;

/// What a stream usually runs. Pictures for `single` go to `batched` when they fill it, and to `single` once
/// they have waited `batch_timeout` for that.
struct Workload {
  Engine single;
  std::optional<Engine> batched;
  std::chrono::nanoseconds batch_timeout{};
  /// In place of those two. Whatever is waiting starts at once if the model is idle; while it runs, only a
  /// full batch does.
  std::shared_ptr<BatchLadder> ladder;
  int threads = 0;  ///< the most cores that one run may use; 0 for all

  /// The most pictures that one run may take.
  [[nodiscard]] size_t largest_batch() const;
};

struct JobResult {
  std::unique_ptr<Job> job;
  std::optional<std::string> error;  ///< why a run, or a call of the job, failed
  Cause cause = Cause::unknown;      ///< of the error
  std::chrono::nanoseconds took{};   ///< from submission to the end
  std::optional<std::string> loss;   ///< why the stream's state started afresh unasked
  Counters counters;                 ///< of its runs
  size_t runs = 0;
  size_t largest_batch = 0;  ///< that one of its runs was part of
};

/// Runs the jobs of any number of streams on a few threads, serving the streams in turn. Each program gets at
/// most one request a thread, kept until the last stream that used it goes.
class Scheduler {
 public:
  class Stream;

  /// The one scheduler of the device's hardware, with enough runners for this device. Its threads end when
  /// its last user lets go.
  static std::shared_ptr<Scheduler> of(const Device& device);

  explicit Scheduler(int runners);
  ~Scheduler();

  [[nodiscard]] int runners() const;

 private:
  class State;
  struct Lane;
  std::unique_ptr<State> state_;
};

/// An ordered queue of jobs. Thread-safe. It has no bound of its own: the caller limits what it submits.
class Scheduler::Stream {
 public:
  struct Load {
    size_t unfinished = 0;  ///< jobs waiting or running
    /// How long the oldest job has been waiting for a runner, beyond its wait for a batch.
    std::chrono::nanoseconds overdue{};
  };

  /// `on_done` is called when a job is done, on any thread. It must not block, or use the scheduler.
  Stream(std::shared_ptr<Scheduler> scheduler, const Workload& workload, std::function<void()> on_done = {});
  /// Flushes, and waits for the runs that still read this stream's frames.
  ~Stream();

  void submit(std::unique_ptr<Job> job);
  /// Waits for the oldest job not yet taken. Empty if there is none, or if a flush comes first. It obeys
  /// `Cancellable`.
  std::optional<JobResult> next();
  /// What has been submitted stops waiting for a batch to fill.
  void hurry();
  /// Drops every job without waiting. Those that are running end unseen, and stop early inside a loop.
  void flush();
  /// After a flush: until no run reads this stream's frames any more.
  void await_runs();
  [[nodiscard]] Load load() const;
  /// This stream's share of the jobs that it takes to keep a ladder's batches full; 0 without one.
  [[nodiscard]] size_t share_of_batches() const;

 private:
  std::shared_ptr<Scheduler> scheduler_;
  std::unique_ptr<Lane> lane_;
};

}  // namespace sluice
