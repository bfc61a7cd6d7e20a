#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "core/base/descriptor.hpp"
#include "core/base/error.hpp"

namespace sluice::brokers {

struct Message {
  uint64_t number = 0;  ///< its place in the order
  std::string stream;
  std::string payload;

  [[nodiscard]] size_t size() const { return stream.size() + payload.size(); }
};

/// The broker's answer to one message.
struct Receipt {
  uint64_t number = 0;
  std::string refusal;  ///< empty if the broker has the message; else why it never will
};

/// One connection to a broker, used by one thread. No call waits for the network. A call that throws ends the
/// link: what had no receipt by then is sent again on a new one. A refused login is `Cause::not_allowed`.
class Link {
 public:
  virtual ~Link() = default;

  /// Does whatever reading and writing is due.
  virtual void serve() = 0;
  virtual void send(const Message& message) = 0;
  /// How many messages may be without a receipt; 0 until `send` may be called.
  [[nodiscard]] virtual size_t window() const = 0;
  [[nodiscard]] virtual bool connected() const = 0;
  /// What to wait for before the next `serve`.
  [[nodiscard]] virtual pollfd awaited() const = 0;

  /// They may be in another order than the messages.
  std::vector<Receipt> take_receipts() { return std::exchange(receipts_, {}); }

 protected:
  void add_receipt(uint64_t number, std::string refusal = {}) {
    receipts_.push_back({number, std::move(refusal)});
  }

 private:
  std::vector<Receipt> receipts_;
};

/// Makes a new link, which connects as it is served. Fails if the settings cannot work.
using LinkFactory = std::function<std::shared_ptr<Link>()>;

/// A descriptor that one thread makes readable to end another's poll.
class Wakeup {
 public:
  Wakeup() {
    if (!event_) fail("cannot make an eventfd: {}", std::generic_category().message(errno));
  }

  void notify() const { eventfd_write(event_.get(), 1); }
  void clear() const {
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
  }
  [[nodiscard]] pollfd awaited() const { return {.fd = event_.get(), .events = POLLIN}; }

 private:
  Descriptor event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

}  // namespace sluice::brokers
