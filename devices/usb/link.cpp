#include "devices/usb/link.hpp"

#include <pthread.h>

#include <algorithm>
#include <random>
#include <utility>

#include "devices/usb/stick_target.hpp"

namespace sluice::usb {
namespace {

using namespace std::chrono_literals;

uint64_t new_session() {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>(1)(random);
}

}  // namespace

Link::Link(std::unique_ptr<Transport> transport, std::string serial, Timeouts timeouts)
    : serial_(std::move(serial)),
      timeouts_(timeouts),
      session_(new_session()),
      transport_(std::move(transport)) {
  outbox_.emplace(*transport_, [this](const std::string& why) { lose(why); });
  reader_ = std::thread(&Link::read, this);
  try {
    outbox_->post(std::string(1, 0));  // ends a message that a host which died left unfinished
    welcome_ = from_body<Welcome>(ask(Kind::hello, {}, timeouts_.greeting));
    target_ = stick_target(welcome_);
  } catch (...) {
    hang_up();
    throw;
  }
}

void Link::hang_up() {
  if (!reader_.joinable()) return;
  lose("it was let go");
  reader_.join();
  outbox_.reset();
  transport_.reset();
}

void Link::lose(const std::string& why) {
  const std::lock_guard lock(mutex_);
  lose_locked(why);
}

void Link::lose_locked(const std::string& why) {
  if (!loss_.empty()) return;
  loss_ = why;
  transport_->close();
  changed_.notify_all();
}

std::string Link::loss() const {
  const std::lock_guard lock(mutex_);
  return loss_;
}

int Link::busy() const {
  const std::lock_guard lock(mutex_);
  return asking_;
}

void Link::send(Kind kind, std::string_view body) {
  outbox_->post(encode({kind, session_, ++last_number_}, body));
}

void Link::tell(Kind kind, std::string_view body) {
  const std::lock_guard lock(mutex_);
  if (loss_.empty()) send(kind, body);
}

std::string Link::ask(Kind kind, std::string_view body, std::chrono::nanoseconds timeout) {
  std::unique_lock lock(mutex_);
  ++asking_;
  changed_.wait(lock, [&] { return awaited_.size() < kWindow || !loss_.empty(); });
  require(loss_.empty(), Cause::device_lost, "{}", loss_);
  send(kind, body);
  const auto place = awaited_.emplace(last_number_, Answer()).first;
  await(place->second, timeout != 0ns ? timeout : timeouts_.answer, lock);
  Answer answer = std::move(awaited_.extract(place).mapped());
  --asking_;
  changed_.notify_all();
  require(answer.came, Cause::device_lost, "{}", loss_);
  if (answer.refused) throw Error(printable(answer.body));
  return std::move(answer.body);
}

// Time is counted in the waits that end, so a host that was itself suspended blames no stick.
void Link::await(const Answer& answer, std::chrono::nanoseconds timeout, std::unique_lock<std::mutex>& lock) {
  constexpr int kTicks = 12;
  constexpr int kTicksAPing = 3;
  const std::chrono::nanoseconds tick = std::min(timeout, timeouts_.silence) / kTicks;
  const auto signs_of_life = [&] { return pieces_heard_ + outbox_->progress(); };
  uint64_t signs = signs_of_life();
  int silent = 0;
  for (auto waited = tick; !changed_.wait_for(lock, tick, [&] { return answer.came || !loss_.empty(); });
       waited += tick) {
    const uint64_t before = std::exchange(signs, signs_of_life());
    silent = signs == before ? silent + 1 : 0;
    const auto first = std::ranges::find_if(awaited_, [](const auto& entry) { return !entry.second.came; });
    if (&first->second != &answer) waited = 0ns;  // those before it may be of a slower model
    if ((silent + 1) * tick > timeouts_.silence) {
      lose_locked(fmt::format("it has been silent for {} ms: see that sluice-stick is running on it",
                              timeouts_.silence / 1ms));
    } else if (waited + tick > timeout) {
      lose_locked(fmt::format("it gave no answer within {} ms", timeout / 1ms));
    } else if (silent % kTicksAPing == kTicksAPing - 1) {
      send(Kind::ping, {});
    }
  }
}

void Link::open(const Open& model, std::string_view blob, uint64_t answer_bytes) {
  const std::lock_guard lock(opening_);
  message_limit_ = std::max<uint64_t>(message_limit_, answer_bytes);
  if (from_body<bool>(ask(Kind::open, to_bytes(model)))) return;
  for (size_t done = 0; done < blob.size(); done += kUploadBytes)
    ask(Kind::upload, blob.substr(done, kUploadBytes));
}

void Link::read() {
  pthread_setname_np(pthread_self(), "sluice-usb-in");
  Parser parser;
  try {
    while (true) {
      const std::string_view piece = transport_->read();
      ++pieces_heard_;
      std::optional<Message> message;
      try {
        message = parser.take(piece, message_limit_);
      } catch (const Error&) {
        if (greeted_) throw;  // else it is the rest of what the stick was telling its last host
      }
      if (message) accept(*message);
    }
  } catch (const std::exception& error) {
    lose(error.what());
  }
}

void Link::accept(const Message& message) {
  const auto [kind, session, number, version] = message.envelope;
  require(version == kProtocolVersion,
          "it speaks version {} of the protocol, and this host version {}: build sluice-stick from the "
          "host's sources",
          version, kProtocolVersion);
  if (session != session_) return;
  if (kind == Kind::goodbye) fail("it ended the session: {}", printable(message.body));
  require(kind == Kind::answer || kind == Kind::refusal, "it sent a message that only a host sends");
  greeted_ = true;
  std::string body(message.body);
  const std::lock_guard lock(mutex_);
  const auto place = awaited_.find(number);
  if (place == awaited_.end() || place->second.came) return;  // to a ping, or a duplicate
  place->second = {true, kind == Kind::refusal, std::move(body)};
  changed_.notify_all();
}

}  // namespace sluice::usb
