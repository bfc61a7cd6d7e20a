#pragma once

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace sluice {

/// Runs tasks in order, on a thread of its own. Thread-safe. The destructor waits for the task that is
/// running, and those that still wait never run, so declare it after the members that tasks use.
template <class Task = std::function<void()>>
class TaskQueue {
 public:
  /// `name` is the thread's, of at most 15 letters. `run` must not throw.
  explicit TaskQueue(
      const char* name, std::function<void(const Task&)> run = [](const Task& task) { task(); })
      : run_(std::move(run)), thread_([this, name](const std::stop_token& stop) { work(name, stop); }) {}

  void push(Task task) {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    changed_.notify_all();
  }

  // A task that has begun no longer waits, so the rest do not see it.

  void clear() {
    const std::scoped_lock lock(mutex_);
    tasks_.clear();
    changed_.notify_all();
  }

  [[nodiscard]] size_t waiting() const {
    const std::scoped_lock lock(mutex_);
    return tasks_.size();
  }

  [[nodiscard]] auto count_if(const auto& predicate) const {
    const std::scoped_lock lock(mutex_);
    return std::ranges::count_if(tasks_, predicate);
  }

  void wait_until_empty() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return tasks_.empty(); });
  }

 private:
  void work(const char* name, const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), name);
    while (true) {
      std::unique_lock lock(mutex_);
      if (!changed_.wait(lock, stop, [&] { return !tasks_.empty(); }) || stop.stop_requested()) return;
      const Task task = std::move(tasks_.front());
      tasks_.pop_front();
      changed_.notify_all();
      lock.unlock();
      run_(task);
    }
  }

  std::function<void(const Task&)> run_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Task> tasks_;
  std::jthread thread_;
};

}  // namespace sluice
