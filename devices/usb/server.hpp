#pragma once

#include "devices/usb/store.hpp"
#include "devices/usb/transport.hpp"

namespace sluice::usb {

/// The stick's side of the protocol, for one host at a time. One thread reads, one computes and one writes,
/// so the next question arrives and the last answer leaves while a model runs.
class Server {
 public:
  using Log = std::function<void(const std::string& line)>;

  /// The transport must outlive it.
  Server(Transport& transport, uint64_t memory_bytes, Log log);
  /// Closes the transport.
  ~Server();

  /// Reads until the transport fails, which ends the session. It may then be called again.
  void serve();

  [[nodiscard]] const Welcome& welcome() const { return welcome_; }

 private:
  struct Task {
    Envelope envelope;
    std::string body;
  };

  void accept(const Message& message);
  /// Drops the session's tasks, and stops a loop that one of them is in.
  void end_session(const std::string& why);
  /// For what is sent without being waited for, and so must not pile up.
  void tell(const Envelope& envelope, std::string_view body);
  void answer(const Task& task);
  std::string perform(const Task& task);

  Transport& transport_;
  Log log_;
  std::shared_ptr<Device> cpu_;
  Welcome welcome_;
  Store store_;  // only tasks use it
  std::atomic<uint64_t> message_limit_ = kPlainMessageBytes;
  std::atomic<uint64_t> session_ = 0;  // 0 for none
  std::atomic<uint64_t> runs_ = 0;
  uint64_t last_number_ = 0;  // the reader's
  Outbox outbox_;
  TaskQueue<Task> tasks_{"sluice-runner", std::bind_front(&Server::answer, this)};
};

}  // namespace sluice::usb
