#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <thread>

// A call on a hung disk or a full pipe cannot be interrupted. So it is made on a thread that can be left
// behind, which must own whatever it uses.

namespace sluice::brokers {

/// On this thread, a write to a broken pipe or past the file size limit fails instead of killing the process.
std::thread writing_thread(std::function<void()> work);

/// Calls `work` on a detached thread, and `then` once its result is ready.
template <class Work>
auto in_background(Work work, std::function<void()> then = {}) {
  auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
  auto result = task->get_future();
  writing_thread([task, then = std::move(then)] {
    (*task)();
    if (then) then();
  }).detach();
  return result;
}

/// How long starting or stopping waits for a disk or a library that may hang.
constexpr std::chrono::seconds kShortWait(2);

/// Calls `work` in the background, and waits for it up to `kShortWait`. Throws what it has thrown by then.
void wait_briefly_for(std::function<void()> work);

}  // namespace sluice::brokers
