// The outbox's dealings with its spool. It has one request at a time under way, and never waits for it.

#include <algorithm>

#include "elements/publish/brokers/background.hpp"
#include "elements/publish/brokers/outbox.hpp"

namespace sluice::brokers {
namespace {

using namespace std::chrono_literals;

/// So much is saved without waiting for the broker, and no more at once.
constexpr size_t kLargeBatch = 1 << 20;

/// False if the disk has hung.
template <class Result>
bool await(const std::future<Result>& job, const SpoolKeeper& keeper, Outbox::Clock::duration stall) {
  while (job.wait_for(20ms) != std::future_status::ready) {
    if (keeper.silent_for() >= stall) return false;
  }
  return true;
}

}  // namespace

void Outbox::use_disk(bool at_once) {
  if (disk_job_.valid()) {
    if (disk_job_.wait_for(0s) != std::future_status::ready) return watch_disk();
    apply(disk_job_.get());
    wakeup_->notify();  // there may be more to send
  }
  std::optional<SpoolKeeper::Request> request = next_request(at_once);
  if (!request) return;
  saving_ = !request->batch.empty();
  keeper_->beat();
  disk_job_ = in_background([keeper = keeper_, asked = std::move(*request)] { return keeper->serve(asked); },
                            [wakeup = wakeup_] { wakeup->notify(); });
}

std::optional<SpoolKeeper::Request> Outbox::next_request(bool at_once) {
  const auto now = Clock::now();
  SpoolKeeper::Request request{.attached = attached_, .done = done_};
  if (!attached_) return at_once || now >= next_save_ ? std::optional(request) : std::nullopt;

  const uint64_t sent = std::max(sent_, done_);
  if (!at_once && link_ && link_->window() > 0 && sent < saved_.last && !read_ahead_.contains(sent + 1))
    request.read_after = sent;
  const std::scoped_lock lock(mutex_);
  const bool large = held_bytes_ >= kLargeBatch;
  if (at_once || now >= next_save_ || (large && !disk_failing_)) {
    if (at_once || large || (!held_.empty() && now - held_.front().since >= timing_.save_after)) {
      size_t bytes = 0;
      for (auto held = held_.begin(); held != held_.end() && bytes < kLargeBatch; ++held)
        bytes += request.batch.emplace_back(*held->message).size();
    }
    request.gather = !at_once && now >= next_gather_ && done_ >= saved_.last;
    request.update =
        request.gather || !request.batch.empty() || saved_.removed < std::min(done_, saved_.last);
  }
  if (request.gather) next_gather_ = now + timing_.gather_every;
  if (request.update) next_save_ = now + timing_.save_after;
  if (!request.update && !request.read_after) return std::nullopt;
  return request;
}

void Outbox::apply(SpoolKeeper::Result result) {
  {
    const std::scoped_lock lock(mutex_);
    spool_name_ = result.name;
    if (result.updated && attached_) {
      saved_ = *result.updated;
      if (saved_.removed > done_)
        drops_.add(saved_.removed - done_, spool_name_ + " is full, so the oldest go");
      done_ = std::max(done_, saved_.removed);
      release_held(saved_.last);
    }
    if (result.lost > 0) drops_.add(result.lost, spool_name_ + " was damaged");
  }
  // Before `drain` can end: what is said while a pipeline stops may never be shown.
  for (const std::string& warning : result.warnings) report_(warning, Cause::cannot_write);
  if (!result.failure.empty()) {
    next_save_ = Clock::now() + 10 * timing_.save_after;
    note_disk_failure(result.failure);
  }
  if (attached_ && !result.read.empty()) {
    read_ahead_.clear();
    for (Message& message : result.read) read_ahead_.try_emplace(message.number, std::move(message));
  }
  // To remove records may work on a disk that is still full.
  const bool works = result.failure.empty() && (result.renumbered || saving_ || stalled_);
  stalled_ = false;
  if (result.renumbered) {
    renumber(*result.renumbered);
    attached_ = true;
    // There may be more to gather than had room.
    if (result.renumbered->count() > 0) next_gather_ = {};
  } else if (!result.open) {
    if (attached_ || opening_) renumber({});
    attached_ = false;
  }
  progress_.notify_all();

  if (works && disk_failing_.exchange(false)) report_(spool_name_ + " can be written again", std::nullopt);
}

void Outbox::watch_disk() {
  const Clock::duration silence = keeper_->silent_for();
  // Records then go out of turn, ahead of those in the spool, rather than not at all.
  if (opening_ ? silence >= timing_.disk_stall / 2
               : attached_ && silence >= timing_.timeout && done_ < saved_.last) {
    renumber({});
    attached_ = false;
  }
  if (silence < timing_.disk_stall) return;
  stalled_ = true;
  note_disk_failure("its disk does not answer");
}

void Outbox::note_disk_failure(const std::string& cause) {
  if (disk_failing_.exchange(true)) return;
  report_(fmt::format("cannot write to {}: {}. Up to {} MiB of records wait in memory", spool_name_, cause,
                      kMostHeld >> 20U),
          Cause::cannot_write);
}

/// The records in memory now follow those of `extent`.
void Outbox::renumber(const Spool::Extent& extent) {
  // Receipts would come with the old numbers.
  if (unanswered_ > 0) close_link();
  answers_.clear();
  read_ahead_.clear();
  const std::scoped_lock lock(mutex_);
  saved_ = extent;
  sent_ = done_ = extent.removed;
  last_ = extent.last + held_.size();
  opening_ = false;
  ++renumberings_;
}

void Outbox::close_spool() {
  keeper_->hurry();
  // A job that was asked for earlier may fail for a cause that has passed, so that is no reason to stop.
  for (bool last_chance = false;; last_chance = true) {
    if (disk_job_.valid()) {
      if (!await(disk_job_, *keeper_, timing_.disk_stall)) return watch_disk();
      SpoolKeeper::Result result = disk_job_.get();
      const bool failed = !result.failure.empty();
      apply(std::move(result));
      if (failed && last_chance) break;
    }
    use_disk(true);
    if (!disk_job_.valid()) break;
  }
  keeper_->beat();
  await(in_background([keeper = keeper_] { keeper->close(); }), *keeper_, timing_.disk_stall);
}

}  // namespace sluice::brokers
