#include "pipelines/library/callback_queue.hpp"

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "core/base/error.hpp"

namespace sluice::library {

Route::Route(const Device& device, Workload what)
    : scheduler(Scheduler::of(device)), workload(std::move(what)), stream(scheduler, workload) {}

std::unique_ptr<Job> Route::run(std::unique_ptr<Job> job) const {
  Scheduler::Stream own(scheduler, workload);
  own.submit(std::move(job));
  JobResult result = own.next().value();
  if (result.error) throw Error(*result.error);
  return std::move(result.job);
}

struct Courier::Queue {
  struct Parcel {
    std::shared_ptr<Route> route;
    Delivery deliver;
  };

  void serve() {
    pthread_setname_np(pthread_self(), "sluice-callback");
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return closed || !parcels.empty(); });
      if (parcels.empty()) return;
      Parcel parcel = std::move(parcels.front());
      lock.unlock();
      std::exception_ptr failure;
      try {
        parcel.deliver(parcel.route->stream.next().value());
      } catch (...) {
        failure = std::current_exception();
      }
      parcel = {};  // runs the app's destructors
      lock.lock();
      if (!thrown) thrown = std::move(failure);
      parcels.pop_front();
      changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Parcel> parcels;  ///< the first stays until it has been delivered
  std::exception_ptr thrown;
  bool closed = false;
};

Courier::Courier() : queue_(std::make_shared<Queue>()) {}

Courier::~Courier() {
  {
    const std::scoped_lock lock(queue_->mutex);
    queue_->closed = true;
  }
  queue_->changed.notify_all();
  if (!thread_.joinable()) return;
  thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

void Courier::send(std::shared_ptr<Route> route, std::unique_ptr<Job> job, Delivery deliver) {
  const Workload& workload = route->workload;
  const size_t enough = 2 * static_cast<size_t>(route->scheduler->runners()) *
                        static_cast<size_t>(workload.batched.value_or(workload.single).capacity);
  std::unique_lock lock(queue_->mutex);
  if (!thread_.joinable()) thread_ = std::thread([queue = queue_] { queue->serve(); });
  if (thread_.get_id() != std::this_thread::get_id()) {
    queue_->changed.wait(lock, [&] { return queue_->parcels.size() < enough; });
  }
  route->stream.submit(std::move(job));
  queue_->parcels.push_back({std::move(route), std::move(deliver)});
  queue_->changed.notify_all();
}

void Courier::wait() {
  std::unique_lock lock(queue_->mutex);
  require(thread_.get_id() != std::this_thread::get_id(),
          "a callback cannot wait for its own model's callbacks");
  queue_->changed.wait(lock, [&] { return queue_->parcels.empty(); });
  if (queue_->thrown) std::rethrow_exception(std::exchange(queue_->thrown, nullptr));
}

}  // namespace sluice::library
