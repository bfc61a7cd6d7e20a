#pragma once

#include <atomic>
#include <cstdint>

#include "core/graph/op.hpp"

namespace sluice::host {

/// One thread's way to the tasks of a job. It first works through its own share from the front, so that a
/// layer finds the rows of the one before in its cache, then takes what is left of others' from the back.
class Claims {
 public:
  /// The next tasks; empty when there are no more.
  Interval next();
  /// Whether this is the thread that started the job.
  [[nodiscard]] bool leads() const { return slot_ == 0; }

 private:
  friend class Team;
  Interval held_;
  int slot_ = 0;
  int shares_ = 0;  // 0 for a job that is not shared
  int64_t grain_ = 1;
  int64_t taken_ = 0;
};

/// Calls `work` on this thread and on as many as `threads - 1` others, if they are free, until the tasks
/// 0..count are done. They are claimed `grain` or more at a time. Denormals are flushed to zero meanwhile.
void share_out(int threads, int64_t count, int64_t grain, const void* work,
               void (*call)(const void*, Claims&));

template <class Work>
void share_out(int threads, int64_t count, int64_t grain, const Work& work) {
  share_out(threads, count, grain, &work,
            [](const void* erased, Claims& claims) { (*static_cast<const Work*>(erased))(claims); });
}

/// Calls `body(begin, end)` on parts of 0..count that cover it once.
template <class Body>
void parallel(int threads, int64_t count, const Body& body) {
  constexpr int64_t kPartsAThread = 6;
  share_out(threads, count, count / (threads * kPartsAThread) + 1, [&](Claims& claims) {
    for (Interval part = claims.next(); part.begin != part.end; part = claims.next())
      body(part.begin, part.end);
  });
}

/// Flushes denormals to zero on this thread while it lives: they can make arithmetic a hundred times slower.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t saved_;
};

/// Who is using a thread's working memory. A band's kernels have theirs beside the band's own.
enum class ScratchUser : uint8_t { kernel, band, microkernel };

/// This thread's working memory, aligned for any vector. It lasts until the same user next asks for it.
float* scratch(int64_t floats, ScratchUser user = ScratchUser::kernel);

}  // namespace sluice::host
