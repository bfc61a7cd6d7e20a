#include "devices/host/parallel.hpp"

#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <utility>

#include "core/base/cores.hpp"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace sluice::host {
namespace {

#if defined(__SSE__)
constexpr uint64_t kFlushBits = 0x8040;  // flush to zero; denormals are zero
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
void cpu_relax() { _mm_pause(); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = uint64_t{1} << 24U;
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void cpu_relax() { asm volatile("yield"); }
#else
constexpr uint64_t kFlushBits = 0;
uint64_t float_mode() { return 0; }
void set_float_mode(uint64_t /*mode*/) {}
void cpu_relax() {}
#endif

/// Spins briefly, then lets any other thread have the core.
class SpinWait {
 public:
  /// Returns whether it is still spinning.
  bool pause() {
    constexpr int kSpins = 1024;
    const bool spins = spins_ < kSpins;
    spins_ += spins ? 1 : 0;
    spins ? cpu_relax() : std::this_thread::yield();
    return spins;
  }

 private:
  int spins_ = 0;
};

}  // namespace

/// A work-stealing thread team. A layer runs for microseconds, less than it takes to start a TBB task, so
/// each worker is one long task that spins for further loops and ends when none has come for a while. No loop
/// waits for a worker to start: the threads that are running steal its share.
class Team {
 public:
  static Team& instance() {
    static Team& team = *new Team;  // never destroyed, since workers may outlast `main`
    return team;
  }

  /// False if another loop has the team.
  bool run(int threads, int64_t count, int64_t grain, const void* work, void (*call)(const void*, Claims&)) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    const int shares = std::min(threads, available_cores());
    done_.store(0, std::memory_order_relaxed);
    for (int slot = shares - 1; slot >= 0; --slot) {
      Share& share = shares_[slot];
      share.loop = {work, call, shares};
      share.grain.store(grain, std::memory_order_relaxed);
      share.range.store(pack({count * slot / shares, count * (slot + 1) / shares}),
                        std::memory_order_release);
      if (slot != 0 && !share.has_worker.load(std::memory_order_relaxed) && !share.has_worker.exchange(true))
        arena_.enqueue(Worker{slot});
    }
    work_on(0, {}, {work, call, shares}, grain);
    for (SpinWait waiting; done_.load(std::memory_order_acquire) != count;) waiting.pause();
    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (failure) std::rethrow_exception(failure);
    return true;
  }

  /// Half of what is left of a share, or all of it if that is little.
  Interval claim(int slot, bool own, int64_t grain) {
    std::atomic<uint64_t>& range = shares_[slot].range;
    for (uint64_t seen = range.load(std::memory_order_relaxed);;) {
      const Interval left = unpack(seen);
      const int64_t size = left.end - left.begin;
      if (size == 0) return {};
      const int64_t taken = size < 2 * grain ? size : size - size / 2;
      const int64_t cut = own ? left.begin + taken : left.end - taken;
      const Interval front{left.begin, cut};
      const Interval back{cut, left.end};
      if (range.compare_exchange_weak(seen, pack(own ? back : front), std::memory_order_acquire,
                                      std::memory_order_relaxed)) {
        return own ? front : back;
      }
    }
  }

  static void run_alone(int64_t count, const void* work, void (*call)(const void*, Claims&)) {
    Claims claims;
    claims.held_ = {0, count};
    call(work, claims);
  }

 private:
  struct Loop {
    const void* work = nullptr;
    void (*call)(const void*, Claims&) = nullptr;
    int shares = 0;
  };

  /// On a cache line of its own, which is all that its worker polls.
  struct alignas(kAlignment) Share {
    std::atomic<uint64_t> range{0};
    std::atomic<int64_t> grain{1};
    std::atomic<bool> has_worker{false};
    Loop loop;  // stays as it is while any task is claimed and not done
  };

  struct Worker {
    int slot;
    void operator()() const { instance().worker_loop(slot); }
  };

  static uint64_t pack(Interval range) { return uint64_t(range.begin) << 32U | uint64_t(range.end); }
  static Interval unpack(uint64_t bits) { return {int64_t(bits >> 32U), int64_t(bits & UINT32_MAX)}; }

  void work_on(int slot, Interval first, Loop loop, int64_t grain) {
    Claims claims;
    claims.held_ = first;
    claims.slot_ = slot;
    claims.shares_ = loop.shares;
    claims.grain_ = grain;
    claims.taken_ = first.end - first.begin;
    try {
      loop.call(loop.work, claims);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
      while (claims.next() != Interval{}) {
      }
    }
    done_.fetch_add(claims.taken_, std::memory_order_release);
  }

  void worker_loop(int slot) {
    using Clock = std::chrono::steady_clock;
    constexpr auto kSpinTime = std::chrono::microseconds(300);
    const FlushDenormals flush;
    Share& share = shares_[slot];
    SpinWait waiting;
    for (Clock::time_point idle_since;;) {
      const int64_t grain = share.grain.load(std::memory_order_relaxed);
      if (const Interval first = claim(slot, true, grain); first.begin != first.end) {
        work_on(slot, first, share.loop, grain);
        waiting = {};
        idle_since = {};
      } else if (!waiting.pause()) {
        const Clock::time_point now = Clock::now();
        if (idle_since == Clock::time_point()) idle_since = now;
        if (now - idle_since > kSpinTime) break;
      }
    }
    share.has_worker.store(false);
  }

  std::vector<Share> shares_{static_cast<size_t>(available_cores())};
  tbb::task_arena arena_{available_cores()};
  alignas(kAlignment) std::atomic<bool> busy_{false};
  alignas(kAlignment) std::atomic<int64_t> done_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
};

Interval Claims::next() {
  if (held_.begin != held_.end || shares_ == 0) return std::exchange(held_, {});
  for (int i = 0; i < shares_; ++i) {
    const Interval tasks = Team::instance().claim((slot_ + i) % shares_, i == 0, grain_);
    taken_ += tasks.end - tasks.begin;
    if (tasks.begin != tasks.end) return tasks;
  }
  return {};
}

void share_out(int threads, int64_t count, int64_t grain, const void* work,
               void (*call)(const void*, Claims&)) {
  const FlushDenormals flush;
  const int useful = static_cast<int>(std::min<int64_t>(threads, count));
  if (useful <= 1 || count > UINT32_MAX || !Team::instance().run(useful, count, grain, work, call))
    Team::run_alone(count, work, call);
}

FlushDenormals::FlushDenormals() : saved_(float_mode()) {
  if ((saved_ & kFlushBits) != kFlushBits) set_float_mode(saved_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() {
  if ((saved_ & kFlushBits) != kFlushBits) set_float_mode(saved_);
}

float* scratch(int64_t floats, ScratchUser user) {
  struct Memory {
    std::shared_ptr<std::byte> data;
    int64_t floats = -1;
  };
  thread_local std::array<Memory, 3> all;
  Memory& memory = all[static_cast<size_t>(user)];
  if (floats > memory.floats)
    memory = {allocate_aligned(static_cast<size_t>(floats) * sizeof(float)), floats};
  return reinterpret_cast<float*>(memory.data.get());
}

}  // namespace sluice::host
