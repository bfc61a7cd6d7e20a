#include <mosquitto.h>
#include <mqtt_protocol.h>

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
constexpr unsigned kFailuresToReport = 2;

/// Sends what has changed, and all of it on each new connection. Nothing is spooled, since only the latest
/// state counts. It prefers version 5, in which a broker tells its largest packet and what it refuses.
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
      std::shared_ptr<MqttSession> session;
      try {
        session = std::make_shared<MqttSession>(broker_, version_, topics_.availability);
        keep_connection(*session);
      } catch (const std::exception& error) {
        if (session && session->may_dislike_version())
          version_ = version_ == MQTT_PROTOCOL_V5 ? MQTT_PROTOCOL_V311 : MQTT_PROTOCOL_V5;
        session.reset();
        if (++failures_ == kFailuresToReport) report_failure(error.what());
        unanswered_.clear();
        wait({.fd = -1}, std::chrono::ceil<std::chrono::milliseconds>(kRetries.after(failures_)));
      }
    }
  }

  void keep_connection(MqttSession& session) {
    sent_.clear();
    online_ = false;
    Clock::time_point heard = Clock::now();
    for (Clock::time_point due; !closing_; wait(session.awaited(), kTick)) {
      session.serve();
      const std::vector<MqttSession::Answer> answers = session.take_answers();
      for (const MqttSession::Answer& answer : answers) {
        const auto topic = unanswered_.extract(answer.id);
        if (topic && answer.code >= MQTT_RC_UNSPECIFIED)
          report_refusal(topic.mapped(), mosquitto_reason_string(answer.code));
      }
      const bool idle = session.accepted() && unanswered_.empty();
      if (idle || !answers.empty()) heard = Clock::now();
      require(Clock::now() - heard < kLongestSilence, "it does not answer");
      if (!idle || Clock::now() < due) continue;
      if (online_ && std::exchange(failures_, 0) >= kFailuresToReport)
        topics_.report(fmt::format("{} is up to date again", broker_.shown), std::nullopt);
      due = Clock::now() + kTick;
      send_changes(session);
    }
  }

  /// Called when the broker has all that was sent, so what is no longer in `sent_` has been cleared.
  void send_changes(MqttSession& session) {
    RetainedTopics::Payloads wanted = topics_.wanted();
    const auto send = [&](const std::string& topic, const std::string& payload) {
      const MqttSession::Published published = session.publish(topic, payload, true);
      if (published.refusal.empty()) {
        unanswered_[published.id] = topic;
      } else {
        report_refusal(topic, published.refusal);
      }
    };
    std::set<std::string> held = left_;
    if (online_) std::erase_if(held, [&](const auto& topic) { return !sent_.contains(topic); });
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
    // Last, so that no state of an earlier connection passes for a current one.
    if (!std::exchange(online_, true)) send(topics_.availability, "online");
    sent_ = std::move(wanted);
  }

  /// Some brokers hang up on a topic that the user may not write to.
  void report_failure(std::string cause) const {
    if (!unanswered_.empty())
      cause += fmt::format(" (it did not take {}: see its access list)", unanswered_.begin()->second);
    topics_.report(fmt::format("{} cannot be kept up to date: {}", broker_.shown, cause),
                   Cause::cannot_write);
  }

  /// Once for each cause.
  void report_refusal(const std::string& topic, const std::string& cause) {
    if (refusals_.insert(cause).second)
      topics_.report(fmt::format("{} does not take {}: {}", broker_.shown, topic, cause),
                     Cause::cannot_write);
  }

  void wait(pollfd socket, std::chrono::milliseconds limit) const {
    std::array awaited{wakeup_.awaited(), socket};
    poll(awaited.data(), awaited.size(), static_cast<int>(limit.count()));
  }

  Broker broker_;
  RetainedTopics topics_;
  std::set<std::string> left_;             ///< the topics that the broker may hold
  RetainedTopics::Payloads sent_;          ///< on this connection
  bool online_ = false;                    ///< all has been sent once on this connection
  std::map<int, std::string> unanswered_;  ///< topics, by their messages' ids
  std::set<std::string> refusals_;
  int version_ = MQTT_PROTOCOL_V5;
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
