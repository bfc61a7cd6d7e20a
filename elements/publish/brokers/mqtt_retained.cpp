#include <mosquitto.h>

#include <array>
#include <set>

#include "core/base/backoff.hpp"
#include "elements/publish/brokers/background.hpp"
#include "elements/publish/brokers/mqtt_session.hpp"

namespace sluice::brokers {
namespace {

using namespace std::chrono_literals;
using Clock = MqttSession::Clock;

constexpr auto kTick = 200ms;
constexpr auto kLongestSilence = 30s;
constexpr Backoff kRetries{200ms, 5s};

/// Sends what has changed, and all of it on each new connection. Nothing is spooled, since only the latest
/// state counts. Every broker takes version 3.1.1, and nothing here needs a later one.
class Retainer {
 public:
  Retainer(Broker broker, RetainedTopics topics)
      : broker_(std::move(broker)),
        topics_(std::move(topics)),
        left_(topics_.earlier.begin(), topics_.earlier.end()),
        thread_(writing_thread([this] { run(); })) {}

  ~Retainer() {
    closing_ = true;
    wakeup_.notify();
    thread_.join();
  }

  Retainer(const Retainer&) = delete;
  Retainer& operator=(const Retainer&) = delete;

 private:
  void run() {
    while (!closing_) {
      try {
        keep_connection();
      } catch (const std::exception& error) {
        if (++failures_ == 2) {
          topics_.report(fmt::format("{} cannot be kept up to date: {}", broker_.shown, error.what()),
                         Cause::cannot_write);
        }
        wait({.fd = -1}, std::chrono::ceil<std::chrono::milliseconds>(kRetries.after(failures_)));
      }
    }
  }

  void keep_connection() {
    const auto session = std::make_shared<MqttSession>(broker_, MQTT_PROTOCOL_V311, topics_.availability);
    sent_.clear();
    unanswered_ = 0;
    Clock::time_point heard = Clock::now();
    for (Clock::time_point due; !closing_; wait(session->awaited(), kTick)) {
      session->serve();
      const size_t answers = session->take_answers().size();
      unanswered_ -= std::min(answers, unanswered_);
      const bool idle = session->accepted() && unanswered_ == 0;
      if (idle || answers > 0) heard = Clock::now();
      require(Clock::now() - heard < kLongestSilence, "it does not answer");
      if (!idle || Clock::now() < due) continue;
      if (!sent_.empty()) failures_ = 0;
      due = Clock::now() + kTick;
      send_changes(*session);
    }
  }

  /// Called when the broker has all that was sent, so what is no longer in `sent_` has been cleared.
  void send_changes(MqttSession& session) {
    static const auto online = std::make_shared<const std::string>("online");
    RetainedTopics::Payloads wanted = topics_.wanted();
    wanted[topics_.availability] = online;
    const auto send = [&](const std::string& topic, const std::string& payload) {
      if (session.publish(topic, payload, true).refusal.empty()) ++unanswered_;
    };
    std::set<std::string> held = left_;
    if (!sent_.empty()) std::erase_if(held, [&](const auto& topic) { return !sent_.contains(topic); });
    for (const auto& [topic, payload] : wanted) held.insert(topic);
    if (held != left_) topics_.remember({held.begin(), held.end()});
    left_ = std::move(held);
    for (const std::string& topic : left_) {
      const auto payload = wanted.find(topic);
      const auto old = sent_.find(topic);
      if (payload == wanted.end()) {
        send(topic, {});
      } else if (old == sent_.end() || (old->second != payload->second && *old->second != *payload->second)) {
        if (!payload->second->empty()) send(topic, *payload->second);
      }
    }
    sent_ = std::move(wanted);
  }

  void wait(pollfd socket, std::chrono::milliseconds limit) const {
    std::array awaited{wakeup_.awaited(), socket};
    poll(awaited.data(), awaited.size(), static_cast<int>(limit.count()));
  }

  Broker broker_;
  RetainedTopics topics_;
  std::set<std::string> left_;     ///< the topics that the broker may hold
  RetainedTopics::Payloads sent_;  ///< on this connection
  size_t unanswered_ = 0;
  unsigned failures_ = 0;
  Wakeup wakeup_;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

}  // namespace

std::shared_ptr<void> mqtt_retain(const Broker& broker, RetainedTopics topics) {
  std::ignore = mqtt_link_factory(broker);  // it checks the settings, and starts the library
  Broker own = broker;
  own.access.client_id =
      broker.access.client_id.empty() ? topics.client_id : broker.access.client_id + "-status";
  return std::make_shared<Retainer>(std::move(own), std::move(topics));
}

}  // namespace sluice::brokers
