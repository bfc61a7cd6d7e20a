#pragma once

#include <chrono>
#include <map>

#include "core/program/target.hpp"
#include "devices/usb/protocol.hpp"
#include "devices/usb/transport.hpp"

namespace sluice::usb {

/// How long a host waits for a stick.
struct Timeouts {
  std::chrono::nanoseconds silence = std::chrono::milliseconds(1200);  ///< for any sign of life
  std::chrono::nanoseconds greeting =
      std::chrono::seconds(10);  ///< it may be finishing its last host's request
  std::chrono::nanoseconds answer = std::chrono::minutes(1);
  std::chrono::nanoseconds scan_period = std::chrono::seconds(1);  ///< between two scans of the bus
};

/// The host's side of one session with one stick. Thread-safe. Once lost it stays lost: nothing that the
/// stick kept for it can be relied on, so the way back is a new link.
class Link {
 public:
  /// Shakes hands, or fails with the reason.
  Link(std::unique_ptr<Transport> transport, std::string serial, Timeouts timeouts);
  ~Link() { hang_up(); }

  [[nodiscard]] const std::string& serial() const { return serial_; }
  [[nodiscard]] const Welcome& welcome() const { return welcome_; }
  [[nodiscard]] const std::shared_ptr<const Target>& target() const { return target_; }

  /// Gives the body of the answer. Fails if the stick refuses, or with the loss. The link is lost if the
  /// answer comes over `timeout`, unless that is 0, after those before it.
  std::string ask(Kind kind, std::string_view body, std::chrono::nanoseconds timeout = {});
  /// How many questions are being asked.
  [[nodiscard]] int busy() const;
  /// For a message that has no answer.
  void tell(Kind kind, std::string_view body);

  /// Opens a model that gives answers of up to that length, and uploads it unless the stick has it.
  void open(const Open& model, std::string_view blob, uint64_t answer_bytes);

  /// Only the first reason is kept.
  void lose(const std::string& why);
  /// Why it was lost; else empty.
  [[nodiscard]] std::string loss() const;
  /// Also gives up the transport, so that the stick can be opened again. One thread at a time.
  void hang_up();

 private:
  struct Answer {
    bool came = false;
    bool refused = false;
    std::string body;
  };

  /// Under the mutex, so that messages leave in the order of their numbers.
  void send(Kind kind, std::string_view body);
  void await(const Answer& answer, std::chrono::nanoseconds timeout, std::unique_lock<std::mutex>& lock);
  void lose_locked(const std::string& why);
  void read();
  void accept(const Message& message);

  std::string serial_;
  Timeouts timeouts_;
  uint64_t session_;
  Welcome welcome_;
  std::shared_ptr<const Target> target_;
  std::mutex opening_;  // a stick takes one upload at a time

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::string loss_;
  uint64_t last_number_ = 0;
  int asking_ = 0;
  std::map<uint64_t, Answer> awaited_;
  std::atomic<uint64_t> message_limit_ = kPlainMessageBytes;
  std::atomic<uint64_t> pieces_heard_ = 0;
  bool greeted_ = false;  // the reader's

  std::unique_ptr<Transport> transport_;
  std::optional<Outbox> outbox_;
  std::thread reader_;
};

}  // namespace sluice::usb
