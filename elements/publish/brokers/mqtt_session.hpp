#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "elements/publish/brokers/broker.hpp"

struct mosquitto;

namespace sluice::brokers {

/// One connection to an MQTT broker, in one version of the protocol. A call that throws ends it.
///
/// The library's own loop uses select(), which cannot watch the descriptors of a process with many cameras.
class MqttSession : public std::enable_shared_from_this<MqttSession> {
 public:
  using Clock = std::chrono::steady_clock;

  /// The most messages without an answer.
  static constexpr size_t kWindow = 128;

  struct Published {
    int id = 0;
    std::string refusal;  ///< if not empty, why it was not sent and never can be
  };

  /// A PUBACK.
  struct Answer {
    int id = 0;
    int code = 0;
  };

  /// With a `will`, the broker retains "offline" on that topic when the connection ends, however it does.
  MqttSession(const Broker& broker, int version, const std::string& will = {});
  ~MqttSession();

  /// Connects, reads and writes as far as it can without waiting.
  void serve();
  [[nodiscard]] pollfd awaited() const;
  Published publish(const std::string& topic, const std::string& payload, bool retain = false);
  std::vector<Answer> take_answers() { return std::exchange(answers_, {}); }

  [[nodiscard]] int version() const { return version_; }
  /// When the socket was open.
  [[nodiscard]] std::optional<Clock::time_point> reached() const { return reached_; }
  [[nodiscard]] bool accepted() const { return accepted_; }
  /// Whether the broker was reached, and has neither accepted us nor given another cause.
  [[nodiscard]] bool may_dislike_version() const;
  /// The reason code of the broker's DISCONNECT, or 0.
  [[nodiscard]] int disconnect_reason() const { return disconnect_reason_; }

 private:
  void use_tls(const Access& access);
  void dial();
  void on_connack(int code);
  void on_disconnect(int code);
  [[nodiscard]] std::string explain(int code) const;
  void check(int code) const;

  Broker::Host host_;
  int version_;
  bool has_will_;
  std::string detail_;  ///< the first error that the library logged
  std::string failure_;
  bool dialled_ = false;
  std::atomic<bool> dial_ended_ = false;
  std::optional<Clock::time_point> reached_;
  int connack_ = 0;
  bool accepted_ = false;
  int disconnect_reason_ = 0;
  std::vector<Answer> answers_;
  std::unique_ptr<mosquitto, void (*)(mosquitto*)> client_;
};

}  // namespace sluice::brokers
