#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "core/runtime/scheduler.hpp"

namespace sluice::library {

/// One compiled model's way into its device's scheduler.
struct ModelRunner {
  ModelRunner(const Device& device, Workload what);

  /// Waits for the job, which is served in turn with other callers' and streams'. Fails if it does.
  [[nodiscard]] std::unique_ptr<Job> run(std::unique_ptr<Job> job);

  std::shared_ptr<Scheduler> scheduler;
  Workload workload;
  Scheduler::Stream stream;  ///< for a CallbackQueue; it also keeps the model's requests between runs
  std::mutex turn;
  Scheduler::Stream ordered;  ///< for the jobs of `run` that continue each other, whose callers take turns
};

/// Queues jobs, and hands them back in order on a thread of its own, since the app's code may block and a
/// runner must not. Thread-safe.
class CallbackQueue {
 public:
  using Delivery = std::function<void(JobResult)>;

  CallbackQueue();
  /// Makes the deliveries that are due. If one of them is the caller, the rest follow when it returns.
  ~CallbackQueue();

  /// Waits while there are enough jobs to keep the device busy, unless a delivery is the caller.
  void send(std::shared_ptr<ModelRunner> runner, std::unique_ptr<Job> job, Delivery deliver);
  /// Until no delivery is due. Throws the first thing that one has thrown since the last call.
  void wait();

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
  std::thread thread_;  ///< started by the first job
};

}  // namespace sluice::library
