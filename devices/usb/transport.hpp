#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "core/base/task_queue.hpp"

namespace sluice::usb {

/// Two bulk pipes. One thread may write while another reads. Both block, and fail once the pipes are gone.
class Transport {
 public:
  virtual ~Transport() = default;
  /// At most kPieceBytes.
  virtual void write(std::string_view piece) = 0;
  /// It lasts until the next call.
  virtual std::string_view read() = 0;
  /// From any thread: makes both fail soon.
  virtual void close() = 0;
};

/// Over descriptors that keep the bounds of what is written, and that it owns: FunctionFS's endpoints, or a
/// SOCK_SEQPACKET socket, which may be both. Only a socket can be closed.
std::unique_ptr<Transport> file_transport(int in, int out);

/// Writes messages in order, on a thread of its own. Close the transport before this is destroyed.
class Outbox {
 public:
  /// `on_failure` is called on that thread for each message that could not be written.
  Outbox(Transport& transport, std::function<void(const std::string& why)> on_failure)
      : transport_(transport), on_failure_(std::move(on_failure)) {}

  void post(std::string message) { messages_.push(std::move(message)); }
  /// Drops the messages that have not been begun.
  void clear() { messages_.clear(); }
  /// How many have not been begun.
  [[nodiscard]] size_t waiting() const { return messages_.waiting(); }
  void wait_until_empty() { messages_.wait_until_empty(); }
  /// Counts the whole pieces written: while it grows, the other side is reading a long message.
  [[nodiscard]] uint64_t progress() const { return progress_; }

 private:
  void write(std::string_view message);

  Transport& transport_;
  std::function<void(const std::string&)> on_failure_;
  std::atomic<uint64_t> progress_ = 0;
  TaskQueue<std::string> messages_{"sluice-usb-out", std::bind_front(&Outbox::write, this)};
};

}  // namespace sluice::usb
