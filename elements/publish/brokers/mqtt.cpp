#include <glib.h>
#include <mosquitto.h>
#include <mqtt_protocol.h>

#include <list>
#include <map>

#include "core/base/error.hpp"
#include "core/base/hash.hpp"
#include "elements/publish/brokers/mqtt_refusals.hpp"
#include "elements/publish/brokers/mqtt_session.hpp"

namespace sluice::brokers {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::string_view kStreamMark = "{stream}";
/// After so long without an answer, a broker is taken to ignore version 5.
constexpr auto kVersion5Timeout = 3s;
/// For so long after that, new links start with 3.1.1.
constexpr auto kOldVersionFor = 10min;
/// How long, and over how many records, a link looks for another stream to send before a suspected one.
constexpr auto kWitnessWait = 2s;
constexpr size_t kWitnessWindow = 4096;

bool is_topic_text(std::string_view text) {
  return mosquitto_validate_utf8(text.data(), static_cast<int>(text.size())) == MOSQ_ERR_SUCCESS;
}

/// One level of a topic, from which percent-decoding gives the name back.
std::string topic_level(std::string_view name) {
  std::string level;
  while (!name.empty()) {
    const std::string_view letter =
        name.substr(0, static_cast<size_t>(g_utf8_skip[static_cast<guchar>(name[0])]));
    const bool plain = letter.find_first_of("/+#$%") == std::string_view::npos && is_topic_text(letter);
    level += plain ? std::string(letter) : fmt::format("%{:02X}", static_cast<guchar>(name[0]));
    name.remove_prefix(plain ? letter.size() : 1);
  }
  return level;
}

std::string topic_for(std::string pattern, const std::string& stream) {
  const std::string level = topic_level(stream);
  for (size_t at = 0; (at = pattern.find(kStreamMark, at)) != std::string::npos; at += level.size()) {
    pattern.replace(at, kStreamMark.size(), level);
  }
  return pattern;
}

/// Every broker must accept up to 23 letters and digits. It stays the same from link to link, so that the
/// broker ends a connection that we have given up.
std::string new_client_id() {
  g_autofree gchar* random = g_uuid_string_random();
  return "sluice" + digest(random).substr(0, 17);
}

/// What one link learns of a broker, for the next.
struct BrokerQuirks {
  bool spoke_5 = false;
  Clock::time_point old_until;
  MqttRefusals refusals;
};

/// Settles the protocol's version, and sends so that a record which the broker refuses can be found.
class MqttLink final : public Link {
 public:
  MqttLink(Broker broker, std::shared_ptr<BrokerQuirks> quirks)
      : broker_(std::move(broker)), quirks_(std::move(quirks)) {
    begin_session(Clock::now() < quirks_->old_until ? MQTT_PROTOCOL_V311 : MQTT_PROTOCOL_V5);
  }

  void serve() override {
    if (!accepted_) connect();
    if (!accepted_) return;
    watching([&] {
      session_->serve();
      read_answers();
      send_waiting();
    });
  }

  void send(const Message& message) override {
    waiting_.push_back(message);
    if (waiting_.size() == 1) watching([&] { send_waiting(); });
  }

  [[nodiscard]] size_t window() const override {
    if (!accepted_) return 0;
    return seeks_witness() ? kWitnessWindow : MqttSession::kWindow;
  }

  [[nodiscard]] bool connected() const override { return accepted_.has_value(); }
  [[nodiscard]] pollfd awaited() const override { return session_->awaited(); }

 private:
  struct Sent {
    uint64_t number = 0;
    std::string stream;
    size_t size = 0;
  };

  void begin_session(int version) { session_ = std::make_shared<MqttSession>(broker_, version); }

  void connect() {
    const bool version_5 = session_->version() == MQTT_PROTOCOL_V5;
    try {
      session_->serve();
      const auto reached = session_->reached();
      require(session_->accepted() || !version_5 || switched_ || !reached ||
                  Clock::now() - *reached < kVersion5Timeout,
              "it does not answer");
    } catch (const Error&) {
      if (!session_->may_dislike_version() || std::exchange(switched_, true)) throw;
      return begin_session(version_5 ? MQTT_PROTOCOL_V311 : MQTT_PROTOCOL_V5);
    }
    if (!session_->accepted()) return;
    if (std::exchange(quirks_->spoke_5, version_5) && !version_5) {
      // It may only have been restarting, and 3.1.1 would hide its refusals.
      switched_ = false;
      return begin_session(MQTT_PROTOCOL_V5);
    }
    if (switched_) quirks_->old_until = version_5 ? Clock::time_point() : Clock::now() + kOldVersionFor;
    accepted_ = Clock::now();
  }

  /// If `work` finds the connection ended, the records that were on their way may be the cause.
  template <class Work>
  void watching(const Work& work) {
    try {
      work();
    } catch (const Error&) {
      read_answers();
      MqttRefusals& refusals = quirks_->refusals;
      if (alone_ && sent_.size() == 1) {
        const Sent& sent = sent_.begin()->second;
        const std::string refusal =
            refusals.hung_up_on(sent.stream, sent.size, session_->disconnect_reason(), taking_);
        if (!refusal.empty()) add_receipt(sent.number, refusal);
      }
      for (const auto& entry : sent_) refusals.suspect(entry.second.stream);
      throw;
    }
  }

  void read_answers() {
    std::string trouble;
    for (const auto& [id, code] : session_->take_answers()) {
      const auto sent = sent_.extract(id);
      if (sent.empty()) continue;
      alone_ = false;
      if (code < MQTT_RC_UNSPECIFIED) {
        taking_ = true;
        quirks_->refusals.taken(sent.mapped().stream);
        add_receipt(sent.mapped().number);
      } else if (const std::string refusal = quirks_->refusals.answered(sent.mapped().stream, code);
                 !refusal.empty()) {
        add_receipt(sent.mapped().number, refusal);
      } else {
        trouble = mosquitto_reason_string(code);
      }
    }
    require(trouble.empty(), "{}", trouble);
  }

  [[nodiscard]] bool seeks_witness() const {
    return !taking_ && accepted_ && Clock::now() - *accepted_ < kWitnessWait &&
           quirks_->refusals.any_needs_witness();
  }

  void send_waiting() {
    const MqttRefusals& refusals = quirks_->refusals;
    const bool seeking = seeks_witness();
    for (auto next = waiting_.begin();
         next != waiting_.end() && !alone_ && sent_.size() < MqttSession::kWindow;) {
      std::string refusal = refusals.standing_refusal(next->stream, next->payload.size());
      if (refusal.empty()) {
        if (seeking && refusals.needs_witness(next->stream)) {
          ++next;
          continue;
        }
        // The first goes alone too: a broker that hangs up with more unread takes its own answer with it.
        const bool alone = !taking_ || refusals.is_suspect(next->stream);
        if (alone && !sent_.empty()) return;
        const auto published = session_->publish(topic_for(broker_.topic, next->stream), next->payload);
        refusal = published.refusal;
        if (refusal.empty()) sent_[published.id] = {next->number, next->stream, next->payload.size()};
        alone_ = alone && refusal.empty();
      }
      if (!refusal.empty()) add_receipt(next->number, refusal);
      next = waiting_.erase(next);
    }
  }

  Broker broker_;
  std::shared_ptr<BrokerQuirks> quirks_;
  std::shared_ptr<MqttSession> session_;
  bool switched_ = false;  ///< to the other version
  std::optional<Clock::time_point> accepted_;
  std::list<Message> waiting_;
  std::map<int, Sent> sent_;  ///< by MQTT's packet id
  bool alone_ = false;        ///< nothing may follow the one that is on its way
  bool taking_ = false;       ///< the broker has taken a message
};

}  // namespace

LinkFactory mqtt_link_factory(const Broker& broker) {
  [[maybe_unused]] static const int initialised = mosquitto_lib_init();
  require(broker.hosts.size() == 1, "an MQTT uri takes one host");
  Broker settled = broker;
  if (settled.topic.empty()) settled.topic = "sluice/{stream}";
  const std::string example = topic_for(settled.topic, "x");
  require(mosquitto_pub_topic_check(example.c_str()) == MOSQ_ERR_SUCCESS && is_topic_text(example),
          "the uri's topic must be UTF-8 text without + or #");
  require(example.find_first_of("{}") == std::string::npos,
          "the uri's topic may have braces only as {{stream}}");
  if (settled.access.client_id.empty()) settled.access.client_id = new_client_id();
  return [settled, quirks = std::make_shared<BrokerQuirks>()] {
    return std::make_shared<MqttLink>(settled, quirks);
  };
}

}  // namespace sluice::brokers
