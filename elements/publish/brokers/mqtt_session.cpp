#include "elements/publish/brokers/mqtt_session.hpp"

#include <glib.h>
#include <mosquitto.h>
#include <mqtt_protocol.h>

#include <cerrno>
#include <climits>

#include "core/base/error.hpp"
#include "elements/publish/brokers/background.hpp"

namespace sluice::brokers {
namespace {

constexpr int kAtLeastOnce = 1;
constexpr int kKeepAliveSeconds = 20;

const char* or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

/// A CONNACK's code, of version 3.1.1 or 5.
bool is_login_refusal(int code) {
  return code == CONNACK_REFUSED_BAD_USERNAME_PASSWORD || code == CONNACK_REFUSED_NOT_AUTHORIZED ||
         code == MQTT_RC_BAD_USERNAME_OR_PASSWORD || code == MQTT_RC_NOT_AUTHORIZED;
}

}  // namespace

MqttSession::MqttSession(const Broker& broker, int version, const std::string& will)
    : host_(broker.hosts.front()),
      version_(version),
      has_will_(!will.empty()),
      client_(mosquitto_new(broker.access.client_id.c_str(), true, this), mosquitto_destroy) {
  require(client_ != nullptr, "cannot make an MQTT client: {}", g_strerror(errno));
  mosquitto* client = client_.get();
  check(mosquitto_int_option(client, MOSQ_OPT_PROTOCOL_VERSION, version));
  check(mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, 1));
  check(mosquitto_int_option(client, MOSQ_OPT_SEND_MAXIMUM, kWindow));
  const std::string password = broker.password();
  require(password.size() <= UINT16_MAX, "an MQTT password has at most {} bytes", UINT16_MAX);
  check(mosquitto_username_pw_set(client, or_null(broker.access.username), or_null(password)));
  if (broker.tls) use_tls(broker.access);
  constexpr std::string_view kOffline = "offline";
  if (has_will_)
    check(mosquitto_will_set(client, will.c_str(), kOffline.size(), kOffline.data(), kAtLeastOnce, true));
  mosquitto_log_callback_set(client, [](mosquitto*, void* self, int level, const char* text) noexcept {
    std::string& detail = static_cast<MqttSession*>(self)->detail_;
    if (level == MOSQ_LOG_ERR && detail.empty()) detail = text;
  });
  mosquitto_connect_callback_set(client, [](mosquitto*, void* self, int code) noexcept {
    static_cast<MqttSession*>(self)->on_connack(code);
  });
  mosquitto_disconnect_callback_set(client, [](mosquitto*, void* self, int code) noexcept {
    static_cast<MqttSession*>(self)->on_disconnect(code);
  });
  mosquitto_publish_v5_callback_set(
      client, [](mosquitto*, void* self, int id, int code, const mosquitto_property*) noexcept {
        static_cast<MqttSession*>(self)->answers_.push_back({id, code});
      });
}

MqttSession::~MqttSession() {
  if (accepted_ && !has_will_) mosquitto_disconnect(client_.get());  // which would revoke the will
}

void MqttSession::use_tls(const Access& access) {
  mosquitto* client = client_.get();
  if (access.ca_file.empty()) check(mosquitto_int_option(client, MOSQ_OPT_TLS_USE_OS_CERTS, 1));
  // The call needs a file or a folder even with the system's certificates. Without the callback, an
  // encrypted key makes OpenSSL ask at the terminal.
  check(mosquitto_tls_set(client, or_null(access.ca_file), access.ca_file.empty() ? "/nonexistent" : nullptr,
                          or_null(access.cert_file), or_null(access.key_file),
                          [](char*, int, int, void*) { return 0; }));
  check(mosquitto_tls_opts_set(client, access.tls_verify ? 1 : 0, nullptr, nullptr));
  check(mosquitto_tls_insecure_set(client, !access.tls_verify));
}

/// Looking up a name and opening a socket can take minutes, and cannot be interrupted. So they get a thread
/// that nobody waits for, which has the client to itself until it sets `dial_ended_`.
void MqttSession::dial() {
  writing_thread([self = shared_from_this()] {
    const int code =
        mosquitto_connect(self->client_.get(), self->host_.name.c_str(), self->host_.port, kKeepAliveSeconds);
    if (code != MOSQ_ERR_SUCCESS) self->failure_ = self->explain(code);
    self->dial_ended_ = true;
  }).detach();
}

void MqttSession::serve() {
  if (!std::exchange(dialled_, true)) dial();
  if (!dial_ended_) return;
  require(failure_.empty(), "{}", failure_);
  if (!reached_) reached_ = Clock::now();
  pollfd ready = awaited();
  poll(&ready, 1, 0);
  if ((ready.revents & ~POLLOUT) != 0) check(mosquitto_loop_read(client_.get(), 1));
  if ((ready.revents & POLLOUT) != 0) check(mosquitto_loop_write(client_.get(), 1));
  check(mosquitto_loop_misc(client_.get()));
}

pollfd MqttSession::awaited() const {
  if (!dial_ended_) return {.fd = -1};
  return {.fd = mosquitto_socket(client_.get()),
          .events = static_cast<short>(mosquitto_want_write(client_.get()) ? POLLIN | POLLOUT : POLLIN)};
}

MqttSession::Published MqttSession::publish(const std::string& topic, const std::string& payload,
                                            bool retain) {
  int id = 0;
  const int code = mosquitto_publish(client_.get(), &id, topic.c_str(),
                                     static_cast<int>(std::min<size_t>(payload.size(), INT_MAX)),
                                     payload.data(), kAtLeastOnce, retain);
  if (code == MOSQ_ERR_OVERSIZE_PACKET || code == MOSQ_ERR_PAYLOAD_SIZE)
    return {.refusal = "a record is larger than the broker allows"};
  if (code == MOSQ_ERR_INVAL || code == MOSQ_ERR_MALFORMED_UTF8)
    return {.refusal = "a stream's name makes a topic longer or deeper than MQTT allows"};
  check(code);
  return {.id = id};
}

bool MqttSession::may_dislike_version() const {
  if (!reached_ || accepted_) return false;
  // The reasons from "unspecified" to "unsupported version" are all that a misread CONNECT may get.
  return connack_ == 0 || connack_ == CONNACK_REFUSED_PROTOCOL_VERSION ||
         (version_ == MQTT_PROTOCOL_V5 && connack_ <= MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION);
}

void MqttSession::on_connack(int code) {
  connack_ = code;
  accepted_ = code == 0;
  if (accepted_) return;
  failure_ = code < MQTT_RC_UNSPECIFIED ? mosquitto_connack_string(code) : mosquitto_reason_string(code);
}

/// The lower codes are the library's own, which the call that is under way returns too.
void MqttSession::on_disconnect(int code) {
  if (code < MQTT_RC_UNSPECIFIED || !failure_.empty()) return;
  disconnect_reason_ = code;
  failure_ = fmt::format("it hung up: {}", mosquitto_reason_string(code));
}

std::string MqttSession::explain(int code) const {
  if (!detail_.empty()) return detail_;
  return code == MOSQ_ERR_ERRNO ? g_strerror(errno) : mosquitto_strerror(code);
}

void MqttSession::check(int code) const {
  require(failure_.empty(), is_login_refusal(connack_) ? Cause::not_allowed : Cause::unknown, "{}", failure_);
  if (code != MOSQ_ERR_SUCCESS) fail("{}", explain(code));
}

}  // namespace sluice::brokers
