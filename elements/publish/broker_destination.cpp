#include <algorithm>
#include <condition_variable>
#include <list>

#include "elements/publish/brokers/outbox.hpp"
#include "elements/publish/destination.hpp"

namespace sluice::gst {
namespace {

using brokers::Outbox;
using Owner = Destination::Owner;

class Connection {
 public:
  Connection(const BrokerSettings& settings, const Owner& first)
      : settings_(settings),
        users_{&first},
        outbox_(settings.broker.shown, settings.broker.link_factory(), settings.spool,
                std::bind_front(&Connection::report, this), {}) {}

  [[nodiscard]] const BrokerSettings& settings() const { return settings_; }
  Outbox& outbox() { return outbox_; }

  void join(const Owner& user) {
    const std::scoped_lock lock(mutex_);
    users_.push_back(&user);
  }

  /// Returns whether this was the last user, who then stays to close the outbox and hear of it.
  bool leave(const Owner& user) {
    const std::scoped_lock lock(mutex_);
    if (users_.size() == 1) return true;
    std::erase(users_, &user);
    return false;
  }

  bool closing = false;  ///< under the mutex of all connections

 private:
  void report(const std::string& text, std::optional<Cause> trouble) {
    const std::scoped_lock lock(mutex_);
    users_.front()->report(text, trouble);
  }

  BrokerSettings settings_;
  std::mutex mutex_;
  std::vector<const Owner*> users_;
  Outbox outbox_;
};

struct Connections {
  std::mutex mutex;
  std::condition_variable closed;
  std::list<std::unique_ptr<Connection>> open;
};

/// Never destroyed: a host may exit with a pipeline still running.
Connections& connections() {
  static auto* all = new Connections;
  return *all;
}

class BrokerDestination final : public Destination {
 public:
  BrokerDestination(const BrokerSettings& settings, Owner owner) : owner_(std::move(owner)) {
    Connections& all = connections();
    const auto has_spool = [&](const std::unique_ptr<Connection>& other) {
      return !settings.spool.path.empty() && other->settings().spool.path == settings.spool.path;
    };
    std::unique_lock lock(all.mutex);
    all.closed.wait(lock, [&] {
      return std::ranges::none_of(all.open,
                                  [&](const auto& other) { return other->closing && has_spool(other); });
    });
    const auto known = std::ranges::find_if(
        all.open, [&](const auto& other) { return !other->closing && other->settings() == settings; });
    if (known == all.open.end()) {
      // Its records could go to the wrong broker. A default spool is named after the broker.
      require(settings.spool.is_default() || std::ranges::none_of(all.open, has_spool),
              "cannot open the spool {}: it is in use by an element with other settings",
              settings.spool.path);
      connection_ = all.open.emplace_back(std::make_unique<Connection>(settings, owner_)).get();
    } else {
      connection_ = known->get();
      connection_->join(owner_);
    }
  }

  void write(const std::string& stream, std::string_view line) override {
    connection_->outbox().post(stream, line);
  }

  void keep_pace() override {
    if (owner_.may_wait())
      connection_->outbox().wait_for_room([&] { return owner_.flushing() || !owner_.may_wait(); });
  }

  /// Records in memory have no next run, and a file may have none either.
  void finish() override {
    const brokers::SpoolSettings& spool = connection_->settings().spool;
    const bool patient = spool.path.empty() || (spool.is_default() && owner_.may_wait());
    connection_->outbox().drain(owner_.drain_timeout, patient, owner_.flushing);
  }

  DeliveryStats close() override {
    Connections& all = connections();
    std::unique_lock lock(all.mutex);
    if (!connection_->leave(owner_)) return stats();
    connection_->closing = true;
    // Closing may take seconds, which other connections must not wait for.
    lock.unlock();
    connection_->outbox().close();
    const DeliveryStats at_end = stats();
    lock.lock();
    all.open.remove_if([&](const auto& connection) { return connection.get() == connection_; });
    all.closed.notify_all();
    return at_end;
  }

  [[nodiscard]] DeliveryStats stats() const override { return connection_->outbox().stats(); }

 private:
  Owner owner_;
  Connection* connection_;
};

}  // namespace

std::unique_ptr<Destination> open_broker(const BrokerSettings& settings, Destination::Owner owner) {
  return std::make_unique<BrokerDestination>(settings, std::move(owner));
}

}  // namespace sluice::gst
