#include "elements/publish/line_queue.hpp"

#include <algorithm>
#include <cerrno>
#include <list>

#include "elements/publish/brokers/background.hpp"

namespace sluice::gst {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostBytes = 16 << 20;
constexpr auto kPollInterval = 20ms;
constexpr auto kRetry = 100ms;
/// A file that takes no line for so long is reported.
constexpr auto kStall = 5s;

struct Queues {
  std::mutex mutex;
  std::list<std::weak_ptr<LineQueue>> all;  ///< oldest first
};

/// Never destroyed: a host may exit with a pipeline still running.
Queues& queues() {
  static auto* all = new Queues;
  return *all;
}

}  // namespace

std::shared_ptr<LineQueue> LineQueue::join(const std::string& path, const std::string& name, bool append) {
  Queues& known = queues();
  const auto join_first = [&](const auto& wanted) -> std::shared_ptr<LineQueue> {
    for (const std::weak_ptr<LineQueue>& weak : known.all) {
      std::shared_ptr<LineQueue> queue = weak.lock();
      if (queue && wanted(*queue) && queue->try_join(append)) return queue;
    }
    return nullptr;
  };
  std::unique_lock lock(known.mutex);
  known.all.remove_if([](const auto& weak) { return weak.expired(); });
  std::shared_ptr<LineQueue> queue = join_first([&](const LineQueue& one) { return one.path_ == path; });
  if (!queue) {
    queue = std::make_shared<LineQueue>(path, name, append);
    brokers::writing_thread([queue] { queue->run(); }).detach();
    known.all.push_back(queue);
  }
  lock.unlock();
  const LineWriter::Identity identity = queue->await_opening();
  if (identity == LineWriter::Identity()) return queue;

  // It may be open under another name.
  lock.lock();
  std::shared_ptr<LineQueue> oldest = join_first([&](const LineQueue& one) {
    const std::scoped_lock its_lock(one.mutex_);
    return one.identity_ == identity;
  });
  lock.unlock();
  if (!oldest) return queue;
  queue->leave();
  return oldest;
}

LineQueue::LineQueue(const std::string& path, const std::string& name, bool append)
    : path_(path), name_(name), writer_(path, name), replace_(!append) {}

bool LineQueue::try_join(bool append) {
  const std::scoped_lock lock(mutex_);
  if (retired_) return false;
  if (users_++ == 0) replace_ = !append;
  return true;
}

LineWriter::Identity LineQueue::await_opening() {
  std::unique_lock lock(mutex_);
  progress_.wait_until(lock, made_ + brokers::kShortWait, [&] { return tried_; });
  if (!wrong_path_) return identity_;
  retired_ = true;
  --users_;
  work_.notify_one();
  throw Error(*wrong_path_);
}

void LineQueue::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    const bool last = users_ == 0;
    write_next(lock);
    // Lines that a rotation lost at the last moment are still due.
    if (last && users_ == 0 && (failure_ || lines_.empty())) break;
    const auto has_work = [&] { return users_ == 0 || (!failure_ && !lines_.empty()); };
    if (failure_ || writer_.may_be_truncated()) {
      work_.wait_for(lock, kRetry, has_work);
    } else {
      work_.wait(lock, has_work);
    }
  }
  retired_ = true;
  drop_if([](const Line& /*line*/) { return true; }, true);
  lock.unlock();
  writer_ = LineWriter({}, {});
  lock.lock();
  closed_ = true;
  progress_.notify_all();
}

void LineQueue::write_next(std::unique_lock<std::mutex>& lock) {
  std::optional<Line> line;
  if (!lines_.empty()) {
    writing_ = &line.emplace(std::move(lines_.front()));
    lines_.pop_front();
  }
  const bool replace = line && replace_;
  const bool wanted = users_ > 0;
  lock.unlock();

  std::optional<LineWriter::Failure> failure;
  std::vector<std::string> missed;
  bool written = false;
  try {
    // A file that has gone is made again for a line, not for nothing.
    if (line || (wanted && !writer_.is_open())) {
      writer_.follow();
    } else {
      writer_.notice_truncation();
    }
    if (replace) writer_.clear();
    missed = writer_.take_missed();
    if (line && missed.empty()) writer_.write(line->text);
    written = line && missed.empty();
  } catch (const LineWriter::Failure& error) {
    failure = error;
  }
  std::ranges::move(writer_.take_missed(), std::back_inserter(missed));

  lock.lock();
  writing_ = nullptr;
  const bool abandoned = std::exchange(abandoned_, false);
  identity_ = writer_.identity();
  if (!std::exchange(tried_, true) && failure && !LineWriter::may_pass(failure->code)) wrong_path_ = failure;
  if (written) {
    replace_ = replace_ && !replace;
    moved_ = Clock::now();
    if (line->user && !line->text.empty()) ++line->user->written;
    forget(*line);
  } else if (line && abandoned) {
    forget(*line);
  } else if (line) {
    lines_.push_front(std::move(*line));
  }
  for (auto text = missed.rbegin(); text != missed.rend(); ++text) {
    bytes_ += text->size();
    lines_.push_front({.text = std::move(*text)});
  }
  if (failure && failure->code != ENXIO && !undroppable_.empty()) {
    ++status_.failures;
    status_.failure = failure;
    drop_if([](const Line& one) { return one.ordinal != 0; }, false);
  }
  status_.broken_pipe = failure && failure->code == EPIPE && path_.empty();
  failure_ = std::move(failure);
  progress_.notify_all();
}

void LineQueue::forget(const Line& line) {
  bytes_ -= line.text.size();
  if (line.user) --line.user->waiting;
  undroppable_.erase(line.ordinal);
}

void LineQueue::drop_if(const std::function<bool(const Line&)>& unwanted, bool counted) {
  std::erase_if(lines_, [&](const Line& line) {
    if (!unwanted(line)) return false;
    if (counted && !line.text.empty()) count_drop();
    forget(line);
    return true;
  });
}

void LineQueue::count_drop() {
  drops_.add(1, failure_ ? failure_->what() : "it does not take them fast enough");
}

void LineQueue::add(const User& user, std::string line, bool droppable) {
  const std::scoped_lock lock(mutex_);
  if (line.empty() && !replace_) return;
  if (lines_.empty() && writing_ == nullptr) moved_ = Clock::now();
  for (auto oldest = lines_.begin(); droppable && bytes_ > kMostBytes && oldest != lines_.end();) {
    if (oldest->ordinal != 0 || oldest->text.empty()) {
      ++oldest;
      continue;
    }
    count_drop();
    forget(*oldest);
    oldest = lines_.erase(oldest);
  }
  bytes_ += line.size();
  ++user->waiting;
  lines_.push_back({std::move(line), user, droppable ? 0 : *undroppable_.insert(++ordinals_).first});
  work_.notify_one();
}

bool LineQueue::await_undroppable(std::optional<uint64_t>& mark) {
  std::unique_lock lock(mutex_);
  const uint64_t last = mark.value_or(ordinals_);
  mark = last;
  return progress_.wait_for(lock, kPollInterval,
                            [&] { return undroppable_.empty() || *undroppable_.begin() > last; });
}

bool LineQueue::await_own(const User& user, Clock::duration timeout) {
  std::unique_lock lock(mutex_);
  return progress_.wait_for(lock, kPollInterval, [&] {
    const bool only_abandoned = abandoned_ && writing_->user == user && user->waiting == 1;
    return user->waiting == 0 || only_abandoned || status_.broken_pipe || Clock::now() - moved_ >= timeout;
  });
}

void LineQueue::abandon(const User& user) {
  const std::scoped_lock lock(mutex_);
  if (writing_ != nullptr && writing_->user == user && !std::exchange(abandoned_, true)) {
    undroppable_.erase(writing_->ordinal);
    if (!writing_->text.empty()) count_drop();
  }
  drop_if([&](const Line& line) { return line.user == user; }, true);
}

void LineQueue::leave() {
  std::unique_lock lock(mutex_);
  if (--users_ > 0) return;
  work_.notify_one();
  // The file is then closed when the pipeline has stopped, and a FIFO's reader sees its end.
  if (!abandoned_ && tried_)
    progress_.wait_for(lock, brokers::kShortWait, [&] { return closed_ || users_ > 0; });
}

std::string LineQueue::trouble() const {
  const bool stalled = (!lines_.empty() || writing_ != nullptr) && Clock::now() - moved_ >= kStall;
  // A FIFO's reader may simply start after us.
  if (failure_ && (failure_->code != ENXIO || stalled || trouble_reported_)) return failure_->what();
  return stalled ? fmt::format("{} takes no records", name_) : "";
}

LineQueue::Status LineQueue::status(const User& user) const {
  const std::scoped_lock lock(mutex_);
  Status status = status_;
  status.stats = {.published = user->written,
                  .spooled = lines_.size() + (writing_ != nullptr ? 1 : 0),
                  .dropped = drops_.total(),
                  .connected = !failure_ && trouble().empty()};
  return status;
}

void LineQueue::report_changes(const Report& report, bool at_once) {
  std::unique_lock lock(mutex_);
  const std::string now = trouble();
  const bool was_troubled = std::exchange(trouble_reported_, !now.empty());
  const std::optional<std::string> drops = drops_.take_warning(name_, at_once);
  lock.unlock();
  if (!now.empty() && !was_troubled)
    report(fmt::format("{}. Up to {} MiB of records wait in memory", now, kMostBytes >> 20U),
           Cause::cannot_write);
  if (drops) report(*drops, Cause::cannot_write);
  if (now.empty() && was_troubled && !at_once) report(name_ + " takes records again", std::nullopt);
}

}  // namespace sluice::gst
