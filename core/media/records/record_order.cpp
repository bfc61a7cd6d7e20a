#include "core/media/records/record_order.hpp"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <limits>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/base/shared_instances.hpp"

namespace sluice {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

constexpr double kNever = std::numeric_limits<double>::infinity();
/// About what holding a record costs beside its text.
constexpr size_t kOverhead = 256;

}  // namespace

class RecordOrder::State {
 public:
  struct Held {
    const Stream* stream = nullptr;
    size_t bytes = 0;
    Clock::time_point since;
    std::function<void()> write;
  };

  explicit State(const Limits& limits) : limits_(limits) {}

  ~State() {
    {
      const Lock lock(mutex);
      stopping_ = true;
    }
    changed.notify_all();
    if (timer_.joinable()) timer_.join();
  }

  /// Streams of one kind are cameras or microphones of their own, which must not hold each other up.
  [[nodiscard]] bool is_ordering() const { return audio_streams > 0 && audio_streams < streams.size(); }

  void hold(double time, Held record) {
    bytes_ += record.bytes;
    const bool was_empty = held_.empty();
    held_.emplace(time, std::move(record));
    if (std::ranges::none_of(streams, &Stream::live_)) return;
    if (!timer_.joinable()) timer_ = std::thread(&State::watch_delay, this);
    if (was_empty) changed.notify_all();
  }

  void drop(const Stream* stream) {
    std::erase_if(held_, [&](const auto& entry) {
      if (entry.second.stream == stream) bytes_ -= entry.second.bytes;
      return entry.second.stream == stream;
    });
  }

  void write_until(double time) {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    while (!held_.empty() && held_.begin()->first <= time) {
      const auto record = held_.extract(held_.begin());
      bytes_ -= record.mapped().bytes;
      written = std::max(written, record.key());
      record.mapped().write();
    }
  }

  /// With those of other streams that come before them.
  void write_own(const Stream& stream) {
    const auto last = std::find_if(held_.rbegin(), held_.rend(),
                                   [&](const auto& entry) { return entry.second.stream == &stream; });
    if (last != held_.rend()) write_until(last->first);
  }

  void write_due() {
    double due = kNever;
    for (size_t i = 0; i < streams.size() && is_ordering(); ++i) {
      if (!streams[i]->left_behind_) due = std::min(due, streams[i]->mark_);
    }
    write_until(due);
  }

  /// The streams that are behind may be fed by the caller's own thread, so the wait must end without them.
  void wait_for_room(const Stream& caller, Lock& lock) {
    const auto has_room = [&] { return bytes_ <= limits_.bytes || caller.flushing_ || is_awaited(caller); };
    while (!has_room()) {
      const auto awaited = std::ranges::find_if(streams, [&](const Stream* one) { return is_awaited(*one); });
      const uint64_t seen = progress;
      const bool moved =
          awaited != streams.end() && !(*awaited)->waited_for_in_vain_ &&
          changed.wait_for(lock, limits_.patience, [&] { return has_room() || progress != seen; });
      if (!moved) leave_behind(true);
    }
  }

  /// Whether the earliest held record waits for this stream.
  [[nodiscard]] bool is_awaited(const Stream& stream) const {
    return !held_.empty() && !stream.left_behind_ && stream.mark_ < held_.begin()->first;
  }

  [[nodiscard]] bool is_full() const { return bytes_ > limits_.bytes; }

  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Stream*> streams;
  size_t audio_streams = 0;
  double written = -kNever;  ///< the time of the latest record that has gone
  uint64_t progress = 0;     ///< counts the advances of awaited streams

 private:
  void leave_behind(bool waited) {
    for (Stream* stream : streams) {
      if (!is_awaited(*stream)) continue;
      stream->left_behind_ = true;
      stream->waited_for_in_vain_ = stream->waited_for_in_vain_ || waited;
    }
    write_due();
    changed.notify_all();
  }

  void watch_delay() {
    Lock lock(mutex);
    while (!stopping_) {
      if (held_.empty() || failure_) {
        changed.wait(lock);
      } else if (const auto due = held_.begin()->second.since + limits_.live_delay; due > Clock::now()) {
        changed.wait_until(lock, due);
      } else {
        try {
          leave_behind(false);
        } catch (const std::exception&) {
          failure_ = std::current_exception();
        }
      }
    }
  }

  Limits limits_;
  std::multimap<double, Held> held_;
  size_t bytes_ = 0;
  std::exception_ptr failure_;  ///< the timer's, for the next stream to report
  bool stopping_ = false;
  std::thread timer_;
};

std::shared_ptr<RecordOrder> RecordOrder::of(const void* file, const void* timeline) {
  static SharedInstances<std::pair<const void*, const void*>, RecordOrder> orders;
  return orders.get({file, timeline}, [] { return std::make_shared<RecordOrder>(Limits{}); });
}

RecordOrder::RecordOrder(const Limits& limits) : state_(std::make_unique<State>(limits)) {}

RecordOrder::~RecordOrder() = default;

RecordOrder::Stream::Stream(std::shared_ptr<RecordOrder> order, bool audio)
    : order_(std::move(order)), audio_(audio), mark_(-kNever) {
  State& state = *order_->state_;
  const Lock lock(state.mutex);
  state.streams.push_back(this);
  state.audio_streams += audio ? 1 : 0;
}

RecordOrder::Stream::~Stream() {
  State& state = *order_->state_;
  const Lock lock(state.mutex);
  std::erase(state.streams, this);
  state.audio_streams -= audio_ ? 1 : 0;
  state.drop(this);
  state.changed.notify_all();
}

void RecordOrder::Stream::set_audio(bool audio) {
  State& state = *order_->state_;
  const Lock lock(state.mutex);
  state.audio_streams += (audio ? 1 : 0) - (std::exchange(audio_, audio) ? 1 : 0);
  state.write_due();
}

void RecordOrder::Stream::set_live(bool live) {
  const Lock lock(order_->state_->mutex);
  live_ = live;
}

bool RecordOrder::Stream::add(double time, size_t bytes, std::function<void()> write) {
  State& state = *order_->state_;
  Lock lock(state.mutex);
  if (!state.is_ordering()) {
    state.write_due();
    lock.unlock();
    write();
    return true;
  }
  const bool timed = std::isfinite(time);
  state.hold(timed ? time : mark_, {this, bytes + kOverhead, Clock::now(), std::move(write)});
  return !timed || time >= state.written;
}

void RecordOrder::Stream::advance(double time) {
  State& state = *order_->state_;
  Lock lock(state.mutex);
  const bool was_full = state.is_full();
  if (state.is_awaited(*this)) ++state.progress;
  if (!std::isnan(time) && !flushing_) mark_ = time;
  // One that sends no times has nothing to be waited for.
  left_behind_ = std::isnan(time);
  if (was_full) state.changed.notify_all();
  state.write_due();
  if (time != kNever) state.wait_for_room(*this, lock);
}

void RecordOrder::Stream::set_flushing(bool flushing) {
  const Lock lock(order_->state_->mutex);
  flushing_ = flushing;
  if (flushing) mark_ = -kNever;
  order_->state_->changed.notify_all();
}

void RecordOrder::Stream::restart() {
  State& state = *order_->state_;
  const Lock lock(state.mutex);
  mark_ = -kNever;
  left_behind_ = false;
  state.changed.notify_all();
  state.write_own(*this);
  state.written = -kNever;
}

}  // namespace sluice
