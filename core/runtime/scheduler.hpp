#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/frame/frame.hpp"
#include "core/graph/op.hpp"
#include "core/runtime/stream_state.hpp"

namespace sluice {

class Device;
class Executable;

/// What the scheduler needs of an executable.
struct Engine {
  /// One request with its scratch memory. The results last until its next call.
  using Run = std::function<Tensors(Tensors inputs, std::span<const Sampling>, StreamState*)>;

  const void* identity = nullptr;  ///< engines with the same identity share requests and batches
  int capacity = 1;                ///< the most pictures one run takes
  std::function<Run()> create_request;
};

/// What a stream runs. Full batches go to `batched`; a picture that has waited `batch_timeout` for one
/// goes to `single`.
struct Workload {
  Engine single;
  std::optional<Engine> batched;
  std::chrono::nanoseconds batch_timeout{};
  /// The stream has a StreamState, so its runs take place one at a time, in order, and never in a batch. A
  /// flush resets the state.
  bool stateful = false;
};

/// `batched` may be null.
Workload workload_of(const std::shared_ptr<const Executable>& single,
                     const std::shared_ptr<const Executable>& batched,
                     std::chrono::nanoseconds batch_timeout);

/// The runs that one buffer needs: any number, even none. They are either `pictures`, whose pixels it keeps
/// alive, or `steps` of a model that is fed tensors.
class Job {
 public:
  virtual ~Job() = default;
  /// The inputs of a step, which must last until its `decode`. Called on a runner.
  virtual Tensors feed(size_t /*step*/) { return {}; }
  /// Whether the next run of a stateful stream is to be made without its state, so that the one after need
  /// not wait for it. Called under the scheduler's lock.
  virtual bool runs_apart(size_t /*index*/, StreamState& /*state*/) { return false; }
  /// Makes any other run of a stateful stream. It may call the request more than once.
  virtual Tensors run(const Engine::Run& request, size_t index, StreamState& state) {
    return request(feed(index),
                   std::span(pictures).subspan(pictures.empty() ? 0 : index, pictures.empty() ? 0 : 1),
                   &state);
  }
  /// Takes what it needs of that picture or step from row `row` of `outputs`. Called on a runner, perhaps
  /// for several at once, so it must not block.
  virtual void decode(size_t picture, Tensors outputs, int row) = 0;

  [[nodiscard]] size_t runs() const { return pictures.empty() ? steps : pictures.size(); }

  std::vector<Sampling> pictures;
  size_t steps = 0;
  bool afresh = false;  ///< the stream's state is reset before its first run
};

struct JobResult {
  std::unique_ptr<Job> job;
  std::optional<std::string> error;  ///< why a run or a decode failed
  std::chrono::nanoseconds took{};   ///< from submission to the last decode
  std::optional<std::string> loss;   ///< why the stream's state started afresh unasked
  Saturations saturations;           ///< in this job's runs, on a fixed-point device
};

/// Runs the jobs of any number of streams on a fixed set of threads, serving the streams in turn. Each
/// engine gets at most one request a thread, kept until the engine's last stream goes.
class Scheduler {
 public:
  class Stream;

  /// The device's one scheduler. Its threads end when its last user lets go.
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
    /// How long the oldest picture has been waiting for a runner, beyond its wait for a batch.
    std::chrono::nanoseconds overdue{};
  };

  /// `on_done` is called on a runner after a job's last run. It must not block, or use the scheduler.
  Stream(std::shared_ptr<Scheduler> scheduler, const Workload& workload, std::function<void()> on_done = {});
  /// Flushes, and waits for the runs that still read this stream's frames.
  ~Stream();

  void submit(std::unique_ptr<Job> job);
  /// Waits for the oldest job not yet taken. Empty if there is none, or if a flush comes first.
  std::optional<JobResult> next();
  /// What has been submitted stops waiting for a batch to fill.
  void hurry();
  /// Drops every job without waiting. Those that are running end unseen, and stop early inside a loop.
  void flush();
  [[nodiscard]] Load load() const;

 private:
  std::shared_ptr<Scheduler> scheduler_;
  std::unique_ptr<Lane> lane_;
};

}  // namespace sluice
