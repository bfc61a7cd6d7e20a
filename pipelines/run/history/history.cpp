#include "pipelines/run/history/history.hpp"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "pipelines/run/log.hpp"

namespace sluice::run {
namespace {

using namespace std::chrono_literals;

/// At most so much is lost with the process, and flash is not written for each event.
constexpr auto kWritePeriod = 200ms;
constexpr auto kRetryPeriod = 500ms;
/// And at most so much with the power.
constexpr auto kTidyPeriod = 10s;
constexpr auto kLongestOpening = 10s;
constexpr size_t kMostWaiting = 100'000;
constexpr uint64_t kReserveBytes = 16 << 20;
/// The reserve goes in small steps, since whatever filled the disk takes what is left over.
constexpr uint64_t kReserveStep = 64 << 10;

Milliseconds now() { return milliseconds_of(std::chrono::system_clock::now()); }

}  // namespace

void History::configure(const HistorySettings& settings) {
  const Lock lock(mutex_);
  settings_ = settings;
  next_tidy_ = {};
}

void History::start(Sources sources) {
  if (writer_.joinable()) return;
  sources_ = std::move(sources);
  Lock lock(mutex_);
  writer_ = std::jthread(std::bind_front(&History::work, this));
  changed_.wait_for(lock, kLongestOpening, [&] { return rounds_ > 0; });
}

bool History::flush(std::chrono::milliseconds limit) {
  Lock lock(mutex_);
  if (!writer_.joinable()) return true;
  flush_round_ = rounds_ + (in_round_ ? 2 : 1);
  changed_.notify_all();
  return changed_.wait_for(lock, limit, [&] { return rounds_ >= flush_round_; }) &&
         (state_.waiting == 0 || !state_.readable);
}

/// The clock's microseconds are unique without the file, which may not be open.
int64_t History::next_serial() { return serial_ = std::max(serial_ + 1, g_get_real_time()); }

EventId History::add(StoredEvent event) {
  const Lock lock(mutex_);
  const EventId id = event.id = {std::max<Milliseconds>(event.id.time, 0), next_serial()};
  if (const InAndOut count = count_of(event.kind); count.in + count.out > 0) {
    const Counter counter{event.kind.camera, event.kind.zone, event.kind.label};
    waiting_.counts[{counter, settings_.calendar.start_of_hour(id.time)}] += count;
    state_.totals[counter] += count;
    today_[{counter.camera, counter.zone}] += count;
  }
  if (state_.waiting < kMostWaiting) {
    ++state_.waiting;
    waiting_.events.push_back(std::move(event));
  } else {
    ++state_.lost;
  }
  return id;
}

bool History::begin_outage(const EventKind& down, Milliseconds time) {
  const Lock lock(mutex_);
  return outages_.emplace(down, time).second;
}

std::optional<Milliseconds> History::end_outage(const EventKind& down) {
  const Lock lock(mutex_);
  const auto outage = outages_.extract(down);
  return outage ? std::optional(outage.mapped()) : std::nullopt;
}

void History::require_readable() const {
  const Lock lock(mutex_);
  require(state_.readable, Cause::cannot_read, "the history is not open: {}",
          state_.problem.empty() ? "the site is starting" : state_.problem);
}

void History::report_damage(const std::string& cause) {
  const Lock lock(mutex_);
  damage_ = cause;
}

Calendar History::calendar() const {
  const Lock lock(mutex_);
  return settings_.calendar;
}

History::State History::state() const {
  const Lock lock(mutex_);
  return state_;
}

InAndOut History::today(const std::string& camera, const std::string& zone) const {
  const Lock lock(mutex_);
  const auto found = today_.find({camera, zone});
  return found != today_.end() ? found->second : InAndOut{};
}

void History::work(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "sluice-history");
  Lock lock(mutex_);
  while (!stop.stop_requested()) {
    const bool closing = flush_round_ > rounds_;
    in_round_ = true;
    lock.unlock();
    std::string problem;
    try {
      attempt(closing);
    } catch (const std::exception& error) {
      problem = error.what();
    }
    lock.lock();
    if (problem != state_.problem) {
      log(problem.empty()
              ? "The history is being written again."
              : fmt::format("The history {} cannot be written: {}. Events wait in memory.", path_, problem));
    }
    state_.problem = problem;
    in_round_ = false;
    ++rounds_;
    changed_.notify_all();
    changed_.wait_for(lock, stop, problem.empty() ? kWritePeriod : kRetryPeriod,
                      [&] { return flush_round_ > rounds_; });
  }
}

void History::attempt(bool closing) {
  try {
    Lock lock(mutex_);
    const std::string damage = std::exchange(damage_, {});
    lock.unlock();
    require(damage.empty(), Cause::bad_input, "{}", damage);
    if (!store_) with_room([&] { open(); });
    write();
    with_room([&] { closing ? store_->checkpoint(true) : tidy(); });
  } catch (const Error& error) {
    if (error.cause() == Cause::bad_input) set_aside(error.what());
    throw;
  }
}

void History::open() {
  if (!reserve_ && g_file_test(path_.c_str(), G_FILE_TEST_EXISTS) != FALSE)
    reserve_.emplace(path_ + "-reserve", kReserveBytes);
  HistoryStore store(path_, sources_.is_kept);
  if (!reserve_) reserve_.emplace(path_ + "-reserve", kReserveBytes);
  if (!to_salvage_.empty()) store.salvage(to_salvage_);
  to_salvage_.clear();
  if (store.is_new()) {
    Additions earlier{.events = sources_.earlier_events()};
    // They were reported before all that is waiting.
    int64_t serial = 0;
    for (StoredEvent& event : earlier.events) event.id.serial = ++serial;
    store.add(earlier, true);
  }
  std::map<Counter, InAndOut> totals = store.totals();
  std::map<EventKind, Milliseconds> outages = store.outages();
  written_serial_ = store.last_serial();
  store_.emplace(std::move(store));
  const Lock lock(mutex_);
  for (const auto& [key, count] : waiting_.counts) totals[key.first] += count;
  state_.totals = std::move(totals);
  if (rounds_ == 0) outages_.merge(outages);
  serial_ = std::max(serial_, written_serial_.load());
  state_.readable = true;
}

void History::write() {
  Lock lock(mutex_);
  Additions additions = std::exchange(waiting_, {});
  lock.unlock();
  if (additions.empty()) return;
  try {
    with_room([&] { store_->add(additions); });
  } catch (...) {
    lock.lock();
    std::ranges::move(waiting_.events, std::back_inserter(additions.events));
    for (const auto& [key, count] : waiting_.counts) additions.counts[key] += count;
    waiting_ = std::move(additions);
    throw;
  }
  if (!additions.events.empty())
    written_serial_ = std::max(written_serial_.load(), additions.events.back().id.serial);
  lock.lock();
  state_.waiting -= additions.events.size();
}

/// It deletes in small steps, and leaves off in time for the next events.
void History::tidy() {
  const Clock::time_point start = Clock::now();
  Lock lock(mutex_);
  if (start < next_tidy_) return;
  const HistorySettings settings = settings_;
  next_tidy_ = start + kTidyPeriod;
  lock.unlock();
  recount_today(settings.calendar);
  const auto age = std::chrono::round<std::chrono::milliseconds>(settings.days * std::chrono::days(1));
  while (store_->trim(settings.days > 0 ? now() - age.count() : 0, settings.quota)) {
    if (Clock::now() < start + kWritePeriod) continue;
    lock.lock();
    next_tidy_ = {};
    return;
  }
  store_->checkpoint();
  reserve_->refill();
}

void History::recount_today(const Calendar& calendar) {
  const Milliseconds midnight = calendar.start_of_day(now());
  std::map<Counter, InAndOut> today = store_->totals_since(midnight);
  const Lock lock(mutex_);
  for (const auto& [key, count] : waiting_.counts) {
    if (key.second >= midnight) today[{key.first.camera, key.first.zone}] += count;
  }
  today_.swap(today);
}

/// On a full disk it first uses the log's room again, and then the reserve.
void History::with_room(const std::function<void()>& step) {
  for (bool again = false;; again = true) {
    try {
      if (again && store_) store_->checkpoint();
      return step();
    } catch (const Error& error) {
      if (error.cause() != Cause::no_space || (again && !(reserve_ && reserve_->release(kReserveStep))))
        throw;
    }
  }
}

void History::set_aside(const std::string& cause) {
  {
    const Lock lock(mutex_);
    state_.readable = false;
  }
  store_.reset();
  if (!std::exchange(to_salvage_, {}).empty()) return;  // it is that file which cannot be read at all
  const std::string kept = fmt::format("{}.damaged-{}", path_, now() / 1000);
  if (std::rename(path_.c_str(), kept.c_str()) != 0) return;
  for (const char* side : {"-wal", "-shm"})
    std::ignore = std::rename((path_ + side).c_str(), (kept + side).c_str());
  to_salvage_ = kept;
  log(fmt::format("The history is damaged: {}. It is kept as {}, and a new one takes over what can be read.",
                  cause, kept));
}

}  // namespace sluice::run
