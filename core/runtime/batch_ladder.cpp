#include "core/runtime/batch_ladder.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/base/cancel.hpp"

namespace sluice {

BatchLadder::BatchLadder(Engine single, const std::vector<int>& sizes, Compile compile)
    : single_(std::move(single)), compile_(std::move(compile)), largest_ready_(single_.capacity) {
  for (const int size : sizes) rungs_.push_back({static_cast<size_t>(size)});
}

BatchLadder::~BatchLadder() { stopping_ = true; }

Engine BatchLadder::engine_for(size_t waiting) {
  const std::scoped_lock lock(mutex_);
  peak_ = std::max(peak_, waiting);
  for (const Rung& rung : std::views::reverse(rungs_)) {
    if (2 * waiting <= rung.size) continue;
    if (rung.engine) return *rung.engine;
    if (rung.tried || building_) continue;
    building_ = true;
    builder_.push([this] { build_next(); });
  }
  return single_;
}

/// Builds the largest size that there has been a use for. It first lets a queue that has begun to grow do so.
void BatchLadder::build_next() {
  std::unique_lock lock(mutex_);
  for (size_t before = 0; std::exchange(before, peak_) != peak_ && 2 * peak_ <= largest() && !stopping_;) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    lock.lock();
  }
  Rung& rung = *std::find_if(rungs_.rbegin(), rungs_.rend(),
                             [&](const Rung& next) { return !next.tried && 2 * peak_ > next.size; });
  lock.unlock();
  std::optional<Engine> engine;
  try {
    const Cancellable until_stopped([this] { return !stopping_; });
    Cancellable::check();
    engine = compile_(static_cast<int>(rung.size));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): smaller sizes go on doing the work
  }
  lock.lock();
  if (engine) largest_ready_ = std::max<size_t>(largest_ready_, rung.size);
  rung.engine = std::move(engine);
  rung.tried = true;
  building_ = false;
}

}  // namespace sluice
