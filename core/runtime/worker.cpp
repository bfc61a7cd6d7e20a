#include "core/runtime/worker.hpp"

#include <pthread.h>

#include <condition_variable>
#include <mutex>
#include <utility>

namespace sluice {

struct Worker::State {
  std::mutex mutex;
  std::condition_variable changed;
  std::function<void()> task;
  std::exception_ptr thrown;
  bool busy = false;
  bool stopping = false;

  void serve() {
    pthread_setname_np(pthread_self(), "sluice-worker");
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return busy || stopping; });
      if (!busy) return;
      lock.unlock();
      try {
        std::exchange(task, nullptr)();
      } catch (...) {
        thrown = std::current_exception();
      }
      lock.lock();
      busy = false;
      changed.notify_all();
    }
  }
};

Worker::Worker() : state_(std::make_shared<State>()), thread_(&State::serve, state_) {}

Worker::~Worker() {
  std::unique_lock lock(state_->mutex);
  state_->stopping = true;
  state_->changed.notify_all();
  if (state_->busy) {
    thread_.detach();
  } else {
    lock.unlock();
    thread_.join();
  }
}

void Worker::start(std::function<void()> task) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->task = std::move(task);
    state_->busy = true;
  }
  state_->changed.notify_all();
}

bool Worker::wait(std::chrono::nanoseconds limit) {
  std::unique_lock lock(state_->mutex);
  if (!state_->changed.wait_for(lock, limit, [&] { return !state_->busy; })) return false;
  if (state_->thrown) std::rethrow_exception(std::exchange(state_->thrown, nullptr));
  return true;
}

}  // namespace sluice
