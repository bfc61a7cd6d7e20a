#include <librdkafka/rdkafka.h>

#include <array>
#include <chrono>
#include <optional>

#include "core/base/error.hpp"
#include "elements/publish/brokers/broker.hpp"

namespace sluice::brokers {
namespace {

constexpr size_t kWindow = 2048;
constexpr size_t kLongestTopic = 249;
constexpr std::chrono::milliseconds kOtherAddresses(1500);

using Settings = std::vector<std::pair<const char*, std::string>>;

/// An empty value leaves the library's default.
Settings settings_for(const Broker& broker, const std::string& password) {
  const Access& access = broker.access;
  const bool login = !access.username.empty();
  return {
      {"bootstrap.servers", broker.servers()},
      {"client.id", access.client_id.empty() ? "sluice" : access.client_id},
      // Either keeps the order through retries.
      {"enable.idempotence", access.idempotence ? "true" : "false"},
      {"max.in.flight.requests.per.connection", access.idempotence ? "" : "1"},
      {"acks", "all"},
      {"message.timeout.ms", "0"},
      // As Java's clients do, so that a key has one partition whoever writes it.
      {"partitioner", "murmur2"},
      // A broker refuses a batch whole, so batches stay well under any topic's limit.
      {"batch.size", "65536"},
      {"topic.metadata.propagation.max.ms", "5000"},
      {"socket.keepalive.enable", "true"},
      {"security.protocol", std::string(login ? "sasl_" : "") + (broker.tls ? "ssl" : "plaintext")},
      {"sasl.mechanisms", login ? access.sasl_mechanism : ""},
      {"sasl.username", access.username},
      {"sasl.password", password},
      {"ssl.ca.location", access.ca_file},
      {"ssl.certificate.location", access.cert_file},
      {"ssl.key.location", access.key_file},
      {"enable.ssl.certificate.verification", access.tls_verify ? "" : "false"},
      {"ssl.endpoint.identification.algorithm", access.tls_verify ? "" : "none"},
  };
}

class KafkaLink final : public Link {
 public:
  explicit KafkaLink(const Broker& broker) : broker_(broker) {
    const std::string password = broker.password();
    std::unique_ptr<rd_kafka_conf_t, decltype(&rd_kafka_conf_destroy)> conf(rd_kafka_conf_new(),
                                                                            rd_kafka_conf_destroy);
    std::array<char, 512> error{};
    for (const auto& [name, value] : settings_for(broker, password)) {
      if (value.empty()) continue;
      const auto result = rd_kafka_conf_set(conf.get(), name, value.c_str(), error.data(), error.size());
      require(result == RD_KAFKA_CONF_OK, "librdkafka: {}", error.data());
    }
    rd_kafka_conf_set_opaque(conf.get(), this);
    // What it would print comes as errors too.
    rd_kafka_conf_set_log_cb(conf.get(), nullptr);
    rd_kafka_conf_set_error_cb(conf.get(), [](rd_kafka_t*, int code, const char* text, void* self) noexcept {
      static_cast<KafkaLink*>(self)->on_error(code, text);
    });
    rd_kafka_conf_set_dr_msg_cb(conf.get(), [](rd_kafka_t*, const rd_kafka_message_t* message,
                                               void* self) noexcept {
      static_cast<KafkaLink*>(self)->on_report(reinterpret_cast<uintptr_t>(message->_private), message->err);
    });
    rd_kafka_conf_t* given = conf.release();  // the producer's, if one is made
    producer_.reset(rd_kafka_new(RD_KAFKA_PRODUCER, given, error.data(), error.size()));
    if (!producer_) conf.reset(given);
    require(producer_ != nullptr, "librdkafka: {}", error.data());
    // As settings, these lose any white space at their start.
    if (!password.empty()) {
      rd_kafka_error_destroy(
          rd_kafka_sasl_set_credentials(producer_.get(), broker.access.username.c_str(), password.c_str()));
    }
    topic_.reset(rd_kafka_topic_new(producer_.get(), broker.topic.c_str(), nullptr));
    require(topic_ != nullptr, "librdkafka: {}", rd_kafka_err2str(rd_kafka_last_error()));
    events_.reset(rd_kafka_queue_get_main(producer_.get()));
    const uint64_t one = 1;
    rd_kafka_queue_io_event_enable(events_.get(), wakeup_.awaited().fd, &one, sizeof one);
  }

  ~KafkaLink() override {
    rd_kafka_purge(producer_.get(),
                   RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT | RD_KAFKA_PURGE_F_NON_BLOCKING);
  }

  void serve() override {
    wakeup_.clear();
    while (rd_kafka_poll(producer_.get(), 0) > 0) {
    }
    if (failure_) throw Error(*failure_);
    if (connected_) return;
    if (std::chrono::steady_clock::now() >= give_up_) throw Error(*detail_);
    // Known once a broker has answered.
    char* cluster = rd_kafka_clusterid(producer_.get(), 0);
    connected_ = cluster != nullptr;
    rd_kafka_mem_free(producer_.get(), cluster);
  }

  void send(const Message& message) override {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the library hands this back as it is
    void* tag = reinterpret_cast<void*>(static_cast<uintptr_t>(message.number));
    latest_ = message.number;
    if (rd_kafka_produce(topic_.get(), RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY,
                         const_cast<char*>(message.payload.data()), message.payload.size(),
                         message.stream.data(), message.stream.size(), tag) != 0) {
      on_report(static_cast<uintptr_t>(message.number), rd_kafka_last_error());
    }
    if (failure_) throw Error(*failure_);
  }

  [[nodiscard]] size_t window() const override { return kWindow; }
  [[nodiscard]] bool connected() const override { return connected_; }
  [[nodiscard]] pollfd awaited() const override { return wakeup_.awaited(); }

 private:
  /// The library gets over one broker's trouble by itself.
  void on_error(int code, const char* text) {
    const bool all_down = code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
    const bool vague = all_down || code == RD_KAFKA_RESP_ERR__TRANSPORT;
    if (!vague || !detail_ || (connected_ && !all_down)) {
      const bool refused = code == RD_KAFKA_RESP_ERR__AUTHENTICATION;
      detail_.emplace(broker_.without_secrets(text), refused ? Cause::not_allowed : Cause::unknown);
    }
    if (all_down && !connected_) {
      // It says so when the first of a name's addresses fails, and goes on to the others.
      give_up_ = std::min(give_up_, std::chrono::steady_clock::now() + kOtherAddresses);
    } else if (!failure_ && (all_down || code == RD_KAFKA_RESP_ERR__FATAL)) {
      failure_ = detail_;
    }
  }

  /// `tag` is as much of a recent message's number as fits a pointer.
  void on_report(uintptr_t tag, rd_kafka_resp_err_t code) {
    const uint64_t number = latest_ - static_cast<uintptr_t>(latest_ - tag);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
      connected_ = true;
      add_receipt(number);
    } else if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || code == RD_KAFKA_RESP_ERR_INVALID_RECORD) {
      add_receipt(number, fmt::format("Kafka refused a record: {}", rd_kafka_err2str(code)));
    } else if (!failure_) {
      failure_.emplace(rd_kafka_err2str(code));
    }
  }

  Broker broker_;
  std::optional<Error> detail_;  ///< the most telling error of any one broker
  std::optional<Error> failure_;
  bool connected_ = false;
  std::chrono::steady_clock::time_point give_up_ = std::chrono::steady_clock::time_point::max();
  uint64_t latest_ = 0;
  Wakeup wakeup_;
  std::unique_ptr<rd_kafka_t, decltype(&rd_kafka_destroy)> producer_{nullptr, rd_kafka_destroy};
  std::unique_ptr<rd_kafka_topic_t, decltype(&rd_kafka_topic_destroy)> topic_{nullptr,
                                                                              rd_kafka_topic_destroy};
  std::unique_ptr<rd_kafka_queue_t, decltype(&rd_kafka_queue_destroy)> events_{nullptr,
                                                                               rd_kafka_queue_destroy};
};

}  // namespace

LinkFactory kafka_link_factory(const Broker& broker) {
  Broker settled = broker;
  if (settled.topic.empty()) settled.topic = "sluice";
  const std::string& topic = settled.topic;
  const bool legal =
      topic.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-") ==
      std::string::npos;
  require(legal && topic.size() <= kLongestTopic && topic != "." && topic != "..",
          "a Kafka topic has up to {} of the characters a-z A-Z 0-9 . _ -; the stream's name goes in the key",
          kLongestTopic);
  std::string& mechanism = settled.access.sasl_mechanism;
  for (char& letter : mechanism) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  require(mechanism == "PLAIN" || mechanism == "SCRAM-SHA-256" || mechanism == "SCRAM-SHA-512",
          "sasl-mechanism must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512");
  return [settled] { return std::make_shared<KafkaLink>(settled); };
}

}  // namespace sluice::brokers
