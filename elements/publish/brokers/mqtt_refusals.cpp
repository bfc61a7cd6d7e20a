#include "elements/publish/brokers/mqtt_refusals.hpp"

#include <mosquitto.h>
#include <mqtt_protocol.h>

#include <algorithm>

namespace sluice::brokers {
namespace {

constexpr std::chrono::seconds kRefusedFor(10);
/// Each hang-up costs the other streams a new connection, so the pause grows up to this many times.
constexpr unsigned kLongestPause = 6;
constexpr unsigned kHangUpsBeforeWitness = 2;
constexpr unsigned kWitnessesNeeded = 3;

bool is_about_topic(int code) { return code == MQTT_RC_NOT_AUTHORIZED || code == MQTT_RC_TOPIC_NAME_INVALID; }

bool is_about_record(int code) {
  return is_about_topic(code) || code == MQTT_RC_PACKET_TOO_LARGE || code == MQTT_RC_PAYLOAD_FORMAT_INVALID;
}

bool names_no_cause(int code) {
  return code == 0 || code == MQTT_RC_UNSPECIFIED || code == MQTT_RC_IMPLEMENTATION_SPECIFIC ||
         code == MQTT_RC_ADMINISTRATIVE_ACTION;
}

std::string text_for(int code) {
  return std::string("the broker refused a record: ") + (is_about_record(code)
                                                             ? mosquitto_reason_string(code)
                                                             : "it hangs up on it, but takes other streams");
}

}  // namespace

void MqttRefusals::taken(const std::string& stream) { suspects_.erase(stream); }

void MqttRefusals::suspect(const std::string& stream) { suspects_.try_emplace(stream); }

std::string MqttRefusals::answered(const std::string& stream, int code) {
  if (!is_about_record(code)) return {};
  // Some brokers hang up as well.
  if (is_about_topic(code)) refusals_[stream] = {.text = text_for(code), .until = Clock::now() + kRefusedFor};
  return text_for(code);
}

std::string MqttRefusals::hung_up_on(const std::string& stream, size_t size, int code, bool witnessed) {
  // A login that expires ends a connection with "not authorized" too, but not the next one as well.
  const bool again = is_suspect(stream);
  Suspicion& suspicion = suspects_[stream];
  if (names_no_cause(code)) {
    if (witnessed && needs_witness(stream)) ++suspicion.witnessed;
    if (!witnessed) ++suspicion.hang_ups;
    if (!witnessed || suspicion.witnessed < kWitnessesNeeded) return {};
  } else if (!is_about_record(code) || !again) {
    return {};
  }
  if (code != MQTT_RC_PAYLOAD_FORMAT_INVALID) {
    // Unless the topic is named as the cause, it may be the size, and smaller records get their chance.
    refusals_[stream] = {text_for(code), is_about_topic(code) ? 0 : size,
                         Clock::now() + kRefusedFor * std::min(++suspicion.refusals, kLongestPause)};
  }
  return text_for(code);
}

bool MqttRefusals::is_suspect(const std::string& stream) const { return suspects_.contains(stream); }

bool MqttRefusals::needs_witness(const std::string& stream) const {
  const auto found = suspects_.find(stream);
  return found != suspects_.end() && found->second.hang_ups >= kHangUpsBeforeWitness;
}

bool MqttRefusals::any_needs_witness() const {
  return std::ranges::any_of(
      suspects_, [](const auto& entry) { return entry.second.hang_ups >= kHangUpsBeforeWitness; });
}

std::string MqttRefusals::standing_refusal(const std::string& stream, size_t size) const {
  const auto found = refusals_.find(stream);
  if (found == refusals_.end()) return {};
  const Refusal& refusal = found->second;
  return size >= refusal.least_size && Clock::now() < refusal.until ? refusal.text : "";
}

}  // namespace sluice::brokers
