#include "devices/host/parallel.hpp"

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <fstream>

#include "core/graph/tensor.hpp"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace sluice::host {
namespace {

/// Denormals can make x86 arithmetic a hundred times slower. The caller's mode is restored.
class FlushDenormals {
#ifdef __SSE__
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushToZero | kDenormalsAreZero); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushToZero = 0x8000;
  static constexpr unsigned kDenormalsAreZero = 0x40;
  unsigned saved_ = _mm_getcsr();
#endif
};

int count_cores() {
  const int cores = tbb::info::default_concurrency();
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period;  // "max" reads as no quota
  if (quota <= 0 || period <= 0) return cores;
  return static_cast<int>(std::min<int64_t>(cores, (quota + period - 1) / period));
}

}  // namespace

int available_cores() {
  static const int cores = count_cores();
  return cores;
}

void with_workers(const std::function<void()>& work) {
  static tbb::task_arena arena(available_cores());
  arena.execute(work);
}

void parallel_ranges(int threads, int64_t count, const void* body,
                     void (*call)(const void*, int64_t, int64_t)) {
  const int64_t parts = std::min<int64_t>(threads, count);
  const auto run_part = [=](int64_t part) {
    [[maybe_unused]] const FlushDenormals flush;
    call(body, count * part / parts, count * (part + 1) / parts);
  };
  if (parts == 1) run_part(0);
  if (parts > 1) tbb::parallel_for(int64_t{0}, parts, run_part, tbb::static_partitioner());
}

float* scratch(int64_t floats) {
  thread_local std::shared_ptr<std::byte> memory;
  thread_local int64_t capacity = 0;
  if (floats > capacity) {
    memory = allocate_aligned(static_cast<size_t>(floats) * sizeof(float));
    capacity = floats;
  }
  return reinterpret_cast<float*>(memory.get());
}

}  // namespace sluice::host
