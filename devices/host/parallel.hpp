#pragma once

#include <cstdint>
#include <functional>

namespace sluice::host {

/// The cores that this process may use, by its affinity and its cgroup's quota.
int available_cores();

/// Runs `work` on this thread inside the process's one task arena, where `parallel` finds its helpers.
void with_workers(const std::function<void()>& work);

void parallel_ranges(int threads, int64_t count, const void* body,
                     void (*call)(const void*, int64_t, int64_t));

/// Calls `body(begin, end)` on up to `threads` consecutive parts of 0..count, with denormals flushed to zero.
/// Equal splits go to the same cores each time, so a layer finds the rows of the one before in its cache.
template <class Body>
void parallel(int threads, int64_t count, const Body& body) {
  parallel_ranges(threads, count, &body, [](const void* erased, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(erased))(begin, end);
  });
}

/// This thread's working memory, aligned for any vector. It lasts until the thread next asks for it.
float* scratch(int64_t floats);

}  // namespace sluice::host
