#pragma once

#include <string>
#include <vector>

#include "elements/publish/brokers/link.hpp"
#include "elements/publish/delivery.hpp"

namespace sluice::brokers {

/// How to log in. Each field is the property of that name; empty if it is not set.
struct Access {
  std::string username;
  std::string password;
  std::string password_file;
  std::string password_env;
  std::string client_id;
  std::string sasl_mechanism;
  std::string ca_file;
  std::string cert_file;
  std::string key_file;
  std::string secret;
  std::string secret_file;
  bool tls_verify = true;
  bool idempotence = true;

  bool operator==(const Access&) const = default;
};

/// A broker's or a webhook's address and how to log in to it, checked.
struct Broker {
  enum class Protocol { mqtt, kafka, webhook };

  struct Host {
    std::string name;
    int port = 0;

    /// HOST:PORT, with an IPv6 address in brackets.
    [[nodiscard]] std::string text() const;
    bool operator==(const Host&) const = default;
  };

  /// Whether `uri` has a broker's scheme.
  static bool named_by(const std::string& uri);

  /// `uri` without its user and password, or a broker's query. It is not checked, so a secret may be left.
  static std::string without_login(const std::string& uri);
  /// Whether `uri` can be split into its parts without doubt. If not, a secret could be anywhere in it.
  static bool is_well_formed(const std::string& uri);

  /// No error repeats any part of `uri`, where a misplaced password could be.
  Broker(const std::string& uri, Access given);

  /// The hosts, separated by commas.
  [[nodiscard]] std::string servers() const;
  /// Read anew for each connection, so that a rotated secret needs no restart.
  [[nodiscard]] std::string password() const;
  /// A broker's or a library's words, without the user and the topic. Either may be a token.
  [[nodiscard]] std::string without_secrets(std::string text) const;
  [[nodiscard]] LinkFactory link_factory() const;
  /// For MQTT: keeps the topics on a connection of their own, for as long as the result lives.
  [[nodiscard]] std::shared_ptr<void> retain(RetainedTopics topics) const;

  bool operator==(const Broker&) const = default;

  Protocol protocol = Protocol::mqtt;
  bool tls = false;
  std::vector<Host> hosts;
  std::string topic;  ///< empty for the protocol's default; of a webhook, its path and query as written
  std::string shown;  ///< for messages
  Access access;
};

LinkFactory mqtt_link_factory(const Broker& broker);
LinkFactory kafka_link_factory(const Broker& broker);
LinkFactory webhook_link_factory(const Broker& broker);
std::shared_ptr<void> mqtt_retain(const Broker& broker, RetainedTopics topics);

}  // namespace sluice::brokers
