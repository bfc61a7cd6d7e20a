#include "pipelines/library/callback_queue.hpp"

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "core/base/cancel.hpp"
#include "core/base/error.hpp"

namespace sluice::library {

ModelRunner::ModelRunner(const Device& device, Workload what)
    : scheduler(Scheduler::of(device)),
      workload(std::move(what)),
      stream(scheduler, workload),
      ordered(scheduler, workload) {}

std::unique_ptr<Job> ModelRunner::run(std::unique_ptr<Job> job) {
  std::optional<Scheduler::Stream> own;
  std::unique_lock lock(turn, std::defer_lock);
  if (job->in_order) lock.lock();
  Scheduler::Stream& used = lock ? ordered : own.emplace(scheduler, workload);
  used.submit(std::move(job));
  JobResult result;
  try {
    result = used.next().value();
  } catch (const Error&) {
    used.flush();
    used.await_runs();  // which read the caller's memory
    throw;
  }
  if (result.error) throw Error(*result.error, result.cause);
  return std::move(result.job);
}

struct CallbackQueue::Queue {
  struct Task {
    std::shared_ptr<ModelRunner> runner;
    Delivery deliver;
  };

  void serve() {
    pthread_setname_np(pthread_self(), "sluice-callback");
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return closed || !tasks.empty(); });
      if (tasks.empty()) return;
      Task task = std::move(tasks.front());
      lock.unlock();
      std::exception_ptr failure;
      try {
        task.deliver(task.runner->stream.next().value());
      } catch (...) {
        failure = std::current_exception();
      }
      task = {};  // runs the app's destructors
      lock.lock();
      if (!thrown) thrown = std::move(failure);
      tasks.pop_front();
      changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Task> tasks;  ///< the first stays until it has been delivered
  std::exception_ptr thrown;
  bool closed = false;
};

CallbackQueue::CallbackQueue() : queue_(std::make_shared<Queue>()) {}

CallbackQueue::~CallbackQueue() {
  {
    const std::scoped_lock lock(queue_->mutex);
    queue_->closed = true;
  }
  queue_->changed.notify_all();
  if (!thread_.joinable()) return;
  thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

void CallbackQueue::send(std::shared_ptr<ModelRunner> runner, std::unique_ptr<Job> job, Delivery deliver) {
  const Workload& workload = runner->workload;
  const size_t enough = 2 * static_cast<size_t>(runner->scheduler->runners()) * workload.largest_batch();
  std::unique_lock lock(queue_->mutex);
  if (!thread_.joinable()) thread_ = std::thread([queue = queue_] { queue->serve(); });
  if (thread_.get_id() != std::this_thread::get_id()) {
    queue_->changed.wait(lock, [&] { return queue_->tasks.size() < enough; });
  }
  runner->stream.submit(std::move(job));
  queue_->tasks.push_back({std::move(runner), std::move(deliver)});
  queue_->changed.notify_all();
}

void CallbackQueue::wait() {
  std::unique_lock lock(queue_->mutex);
  require(thread_.get_id() != std::this_thread::get_id(),
          "a callback cannot wait for its own model's callbacks");
  Cancellable::wait(queue_->changed, lock, [&] { return queue_->tasks.empty(); });
  if (queue_->thrown) std::rethrow_exception(std::exchange(queue_->thrown, nullptr));
}

}  // namespace sluice::library
