#include "elements/publish/brokers/outbox.hpp"

#include <glib.h>

#include <algorithm>
#include <array>

#include "core/base/error.hpp"
#include "elements/publish/brokers/background.hpp"

namespace sluice::brokers {
namespace {

using namespace std::chrono_literals;

constexpr auto kBusyTick = 20ms;
constexpr auto kIdleTick = 250ms;

std::string new_id_prefix() {
  g_autofree gchar* id = g_uuid_string_random();
  return id;
}

}  // namespace

Outbox::Outbox(std::string name, LinkFactory make_link, const SpoolSettings& spool, Report report,
               Timing timing)
    : name_(std::move(name)),
      make_link_(std::move(make_link)),
      report_(std::move(report)),
      timing_(timing),
      id_prefix_(new_id_prefix()),
      settings_(spool),
      keeper_(std::make_shared<SpoolKeeper>(spool)),
      spool_name_(SpoolKeeper::name_of(spool.path)),
      link_(make_link_()),
      heard_(Clock::now()),
      thread_(writing_thread([this] { run(); })) {}

Outbox::~Outbox() {
  closing_ = true;
  wakeup_->notify();
  if (thread_.joinable()) thread_.join();
}

void Outbox::post(const std::string& stream, std::string_view line) {
  {
    const std::scoped_lock lock(mutex_);
    Message message{.stream = stream,
                    .payload = fmt::format(R"({},"id":"{}.{}"}})", line.substr(0, line.rfind('}')),
                                           id_prefix_, ++posted_)};
    if (message.size() > settings_.most_bytes / 2) {
      drops_.add(1, "a record is larger than half of spool-size");
    } else if (held_bytes_ >= kMostHeld) {
      drops_.add(1, spool_name_ + " cannot be written, or not fast enough");
    } else {
      ++last_;
      held_bytes_ += message.size();
      held_.push_back({std::make_shared<const Message>(std::move(message)), Clock::now()});
    }
  }
  wakeup_->notify();
}

void Outbox::wait_for_room(const std::function<bool()>& cancelled) {
  // A broker that works must not be outrun until the spool overflows.
  const auto has_room = [&] {
    const bool outrun = connected_ && done_ < last_ && saved_.bytes + held_bytes_ > settings_.most_bytes / 4;
    return held_bytes_ < kMostHeld / 2 && !outrun;
  };
  std::unique_lock lock(mutex_);
  while (!progress_.wait_for(lock, kBusyTick, has_room)) {
    lock.unlock();
    if (cancelled()) return;
    lock.lock();
  }
}

void Outbox::drain(Clock::duration limit, bool patient, const std::function<bool()>& cancelled) {
  std::unique_lock lock(mutex_);
  // Even with no time for the broker, what is said below depends on the spool.
  progress_.wait_for(lock, kShortWait, [&] { return !opening_; });
  uint64_t wanted = last_;
  uint64_t renumberings = renumberings_;
  const auto drained = [&] {
    if (std::exchange(renumberings, renumberings_) != renumberings_) wanted = last_;
    return done_ >= wanted;
  };
  const auto finished = [&] { return drained() && !opening_; };
  uint64_t published = published_;
  for (auto deadline = Clock::now() + limit; !finished() && Clock::now() < deadline;) {
    lock.unlock();
    if (cancelled()) return;
    lock.lock();
    progress_.wait_for(lock, kBusyTick, finished);
    if (patient && std::exchange(published, published_) != published_) deadline = Clock::now() + limit;
  }
  const uint64_t waiting = last_ - done_;
  const std::string spool = spool_name_;
  // Streams that end together get one report.
  const bool news = !drained() && Clock::now() >= next_drain_report_;
  if (news) next_drain_report_ = Clock::now() + 5s;
  lock.unlock();
  report_drops(true);
  if (!news) return;
  std::string fate = fmt::format("They are in {}, for the next run if need be", spool);
  if (settings_.path.empty()) fate = "They are lost when the pipeline stops: set spool to keep them";
  if (disk_failing_) fate = fmt::format("Those that {} cannot take are lost when the pipeline stops", spool);
  report_(fmt::format("{} records have not reached {}. {}", waiting, name_, fate), Cause::cannot_write);
}

void Outbox::close() {
  {
    std::unique_lock lock(mutex_);
    progress_.wait_for(lock, 1s, [&] { return done_ == last_ || !connected_; });
  }
  closing_ = true;
  wakeup_->notify();
  thread_.join();
  report_drops(true);
}

DeliveryStats Outbox::stats() const {
  const std::scoped_lock lock(mutex_);
  return {
      .published = published_, .spooled = last_ - done_, .dropped = drops_.total(), .connected = connected_};
}

void Outbox::run() {
  while (!closing_) {
    talk();
    use_disk(false);
    report_drops(false);
    wait();
  }
  close_spool();
  close_link();

  const std::scoped_lock lock(mutex_);
  connected_ = false;
  const uint64_t lost = settings_.path.empty() ? last_ - done_ : held_.size();
  if (lost > 0) drops_.add(lost, "they were only in memory when the pipeline stopped");
  last_ -= lost;
}

void Outbox::wait() const {
  std::unique_lock lock(mutex_);
  const bool busy =
      (link_ ? !proven_ : next_dial_ < Clock::now() + kIdleTick) || unanswered_ > 0 || !held_.empty();
  lock.unlock();
  std::array<pollfd, 2> awaited{wakeup_->awaited(), link_ ? link_->awaited() : pollfd{.fd = -1}};
  poll(awaited.data(), awaited.size(), static_cast<int>((busy ? kBusyTick : kIdleTick).count()));
  wakeup_->clear();
}

void Outbox::talk() {
  if (!link_ && Clock::now() < next_dial_) return;
  try {
    if (!link_) {
      link_ = make_link_();
      heard_ = Clock::now();
    }
    link_->serve();
    if (unanswered_ == 0 && link_->connected()) heard_ = Clock::now();
    settle(link_->take_receipts());
    send_more();
    require(Clock::now() - heard_ < timing_.timeout, "it does not answer");
  } catch (const std::exception& error) {
    const auto* own = dynamic_cast<const Error*>(&error);
    const bool refused = own != nullptr && own->cause() == Cause::not_allowed;
    hang_up(error.what(), refused ? Cause::not_allowed : Cause::cannot_write);
    return;
  }
  // To connect is not enough while records wait: the broker may hang up on each.
  proven_ = proven_ || (link_->connected() && unanswered_ == 0 && !opening_ && sent_ >= saved_.last);
  if (!proven_) return;
  failures_ = 0;
  std::unique_lock lock(mutex_);
  connected_ = true;
  const uint64_t waiting = last_ - done_;
  lock.unlock();
  if (std::exchange(down_, false))
    report_(fmt::format("{} is up. {} records wait for it", name_, waiting), std::nullopt);
}

void Outbox::send_more() {
  sent_ = std::max(sent_, done_);
  read_ahead_.erase(read_ahead_.begin(), read_ahead_.upper_bound(sent_));
  while (!opening_ && std::max<uint64_t>(unanswered_, sent_ - done_) < link_->window()) {
    Message next;
    if (sent_ < saved_.last) {
      auto read = read_ahead_.extract(sent_ + 1);
      if (read.empty()) return;
      next = std::move(read.mapped());
    } else {
      const std::scoped_lock lock(mutex_);
      if (sent_ == last_) return;
      next = *held_[held_.size() - (last_ - sent_)].message;
    }
    next.number = ++sent_;
    ++unanswered_;
    link_->send(next);
  }
}

void Outbox::settle(const std::vector<Receipt>& receipts) {
  for (const Receipt& receipt : receipts) {
    --unanswered_;
    heard_ = Clock::now();
    proven_ = proven_ || link_->connected();
    answers_[receipt.number] = receipt.refusal;
  }
  const std::scoped_lock lock(mutex_);
  connected_ = proven_;
  // A full spool may have dropped a record while it was on its way.
  answers_.erase(answers_.begin(), answers_.upper_bound(done_));
  while (auto answer = answers_.extract(done_ + 1)) {
    ++done_;
    if (answer.mapped().empty()) {
      ++published_;
    } else {
      drops_.add(1, std::move(answer.mapped()));
    }
  }
  release_held(done_);
  progress_.notify_all();
}

void Outbox::close_link() {
  {
    const std::scoped_lock lock(mutex_);
    connected_ = false;
  }
  // librdkafka waits for a name server that may never answer.
  if (link_) wait_briefly_for([link = std::move(link_)]() mutable { link.reset(); });
  sent_ = done_;
  unanswered_ = 0;
  answers_.clear();
  proven_ = false;
}

void Outbox::hang_up(const std::string& reason, Cause cause) {
  if (link_) settle(link_->take_receipts());
  // A broker that hangs up to refuse a record is not down.
  if (proven_) failures_ = 0;
  // Closing a link may take a while.
  if (attached_ && !disk_job_.valid()) use_disk(true);
  close_link();
  next_dial_ = Clock::now() + timing_.retries.after(failures_);
  // One failure is no outage: brokers close idle connections.
  if (++failures_ < 2 || std::exchange(down_, true)) return;
  const std::string clause = reason.substr(0, reason.find_last_not_of(". ") + 1);
  report_(fmt::format("{} is down: {}. Records wait in {}", name_, clause, spool_name_), cause);
}

void Outbox::report_drops(bool at_once) {
  std::unique_lock lock(mutex_);
  const std::optional<std::string> warning = drops_.take_warning(name_, at_once);
  lock.unlock();
  if (warning) report_(*warning, Cause::cannot_write);
}

void Outbox::release_held(uint64_t through) {
  for (; !held_.empty() && last_ - held_.size() < through; held_.pop_front()) {
    held_bytes_ -= held_.front().message->size();
  }
}

}  // namespace sluice::brokers
