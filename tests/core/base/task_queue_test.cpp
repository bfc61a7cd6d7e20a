#include "core/base/task_queue.hpp"

#include <gtest/gtest.h>

#include <semaphore>
#include <vector>

namespace sluice {
namespace {

TEST(TaskQueue, RunsInOrderAllButWhatWasCleared) {
  std::vector<int> done;
  std::binary_semaphore go(0);
  {
    TaskQueue<int> queue("test", [&](int task) {
      if (task == 0) go.acquire();
      done.push_back(task);
    });
    queue.push(0);
    queue.wait_until_empty();
    for (const int task : {1, 2, 3}) queue.push(task);
    EXPECT_EQ(queue.waiting(), 3U);
    EXPECT_EQ(queue.count_if([](int task) { return task % 2 == 1; }), 2);
    queue.clear();
    for (const int task : {4, 5}) queue.push(task);
    go.release();
    queue.wait_until_empty();
  }
  EXPECT_EQ(done, (std::vector{0, 4, 5}));
}

}  // namespace
}  // namespace sluice
