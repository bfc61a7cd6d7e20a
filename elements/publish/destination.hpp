#pragma once

#include <memory>

#include "elements/publish/brokers/broker.hpp"
#include "elements/publish/brokers/spool_keeper.hpp"
#include "elements/publish/delivery.hpp"

namespace sluice::gst {

/// Where one element's records go: a file or a broker.
class Destination {
 public:
  /// The element's side. Its functions are called on any thread, until `close` returns.
  struct Owner {
    std::chrono::steady_clock::duration drain_timeout{};
    /// True for a stream that is not live: it is slowed down rather than lose a record.
    std::function<bool()> may_wait;
    std::function<bool()> flushing;
    Report report;
  };

  virtual ~Destination() = default;

  /// `line` is one JSON object and a newline. It never waits, so it may be called with a lock held.
  virtual void write(const std::string& stream, std::string_view line) = 0;
  /// Called for each buffer, after its records are written. This is where a stream that may wait does.
  virtual void keep_pace() = 0;
  /// The stream has ended. More may follow after a seek.
  virtual void finish() = 0;
  /// Must be the last call. Gives the final counts, within seconds whatever state the output is in.
  virtual DeliveryStats close() = 0;
  /// Called on any thread.
  [[nodiscard]] virtual DeliveryStats stats() const = 0;
  /// The same address for all who write to one file; null for a broker.
  [[nodiscard]] virtual const void* file() const { return nullptr; }
};

struct FileSettings {
  std::string uri;  ///< a path, a file:// URI, or "-" for standard output
  bool append = false;
  bool ignore_broken_pipe = false;
};

std::unique_ptr<Destination> open_file(const FileSettings& settings, Destination::Owner owner);
/// Fails where `open_file` would, but makes no file. Passes if the disk does not answer.
void check_file(const std::string& uri);

/// Elements with equal settings share one connection and one spool.
struct BrokerSettings {
  brokers::Broker broker;
  brokers::SpoolSettings spool;

  bool operator==(const BrokerSettings&) const = default;
};

/// Reports on the connection go to one of its users only.
std::unique_ptr<Destination> open_broker(const BrokerSettings& settings, Destination::Owner owner);

}  // namespace sluice::gst
