#include <curl/curl.h>
#include <glib.h>

#include <algorithm>
#include <array>

#include "elements/base/login.hpp"
#include "elements/publish/brokers/broker.hpp"

namespace sluice::brokers {
namespace {

constexpr int kBriefWaitMs = 10;

std::string secret_of(const Access& access) {
  return access.secret_file.empty() ? access.secret : read_password(access.secret_file);
}

/// The server has read this record and will never take it. Any other failure may pass, or be mended there.
bool refuses_for_good(long status) {
  return status == 400 || status == 413 || status == 415 || status == 422;
}

/// Posts one record at a time, which keeps their order, over a connection that it keeps open.
class WebhookLink final : public Link {
 public:
  explicit WebhookLink(const Broker& broker) : broker_(broker), secret_(secret_of(broker.access)) {
    require(request_ && transfers_, "libcurl does not start");
    const Access& access = broker.access;
    set(CURLOPT_URL, (broker.shown + broker.topic).c_str());
    set(CURLOPT_USERAGENT, "Sluice");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(
        CURLOPT_WRITEFUNCTION,
        +[](char* /*data*/, size_t /*one*/, size_t size, void* /*user*/) { return size; });
    if (!access.username.empty()) {
      set(CURLOPT_USERNAME, access.username.c_str());
      set(CURLOPT_PASSWORD, broker.password().c_str());
    }
    if (!access.ca_file.empty()) {
      set(CURLOPT_CAINFO, access.ca_file.c_str());
      set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
    if (!access.cert_file.empty()) {
      set(CURLOPT_SSLCERT, access.cert_file.c_str());
      set(CURLOPT_SSLKEY, access.key_file.c_str());
    }
    set(CURLOPT_SSL_VERIFYPEER, access.tls_verify ? 1L : 0L);
    set(CURLOPT_SSL_VERIFYHOST, access.tls_verify ? 2L : 0L);
  }

  ~WebhookLink() override { curl_multi_remove_handle(transfers_.get(), request_.get()); }

  void serve() override {
    wakeup_.clear();
    if (sending_ == 0) return;
    int running = 0;
    curl_multi_perform(transfers_.get(), &running);
    if (running > 0) {
      // A near server answers sooner than the outbox would look again.
      curl_multi_poll(transfers_.get(), nullptr, 0, kBriefWaitMs, nullptr);
      curl_multi_perform(transfers_.get(), &running);
    }
    const CURLMsg* done = curl_multi_info_read(transfers_.get(), &running);
    if (done == nullptr) return;
    const CURLcode code = done->data.result;
    curl_multi_remove_handle(transfers_.get(), request_.get());
    require(code == CURLE_OK, "{}",
            broker_.without_secrets(error_[0] != '\0' ? error_.data() : curl_easy_strerror(code)));
    long status = 0;
    curl_easy_getinfo(request_.get(), CURLINFO_RESPONSE_CODE, &status);
    const std::string answer = fmt::format("it answers with HTTP status {}", status);
    require(status / 100 == 2 || refuses_for_good(status),
            status == 401 || status == 403 ? Cause::not_allowed : Cause::unknown, "{}", answer);
    add_receipt(std::exchange(sending_, 0), status / 100 == 2 ? "" : answer);
  }

  void send(const Message& message) override {
    headers_.reset();
    add_header("Content-Type: application/json");
    add_header("Expect:");
    if (!secret_.empty()) {
      g_autofree gchar* signature =
          g_compute_hmac_for_string(G_CHECKSUM_SHA256, reinterpret_cast<const guchar*>(secret_.data()),
                                    secret_.size(), message.payload.data(), std::ssize(message.payload));
      add_header(fmt::format("X-Sluice-Signature: sha256={}", signature));
    }
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(message.payload.size()));
    set(CURLOPT_COPYPOSTFIELDS, message.payload.data());
    sending_ = message.number;
    curl_multi_add_handle(transfers_.get(), request_.get());
    wakeup_.notify();
  }

  [[nodiscard]] size_t window() const override { return 1; }
  /// Only a record can show that it is not.
  [[nodiscard]] bool connected() const override { return true; }
  [[nodiscard]] pollfd awaited() const override { return wakeup_.awaited(); }

 private:
  void set(CURLoption option, auto value) { curl_easy_setopt(request_.get(), option, value); }

  void add_header(const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }

  Broker broker_;
  std::string secret_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  Wakeup wakeup_;
  uint64_t sending_ = 0;  ///< the number of the record that is on its way
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> request_{curl_easy_init(), curl_easy_cleanup};
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> transfers_{curl_multi_init(), curl_multi_cleanup};
};

}  // namespace

LinkFactory webhook_link_factory(const Broker& broker) {
  require(broker.hosts.size() == 1, "a webhook's uri takes one host");
  require(std::ranges::none_of(broker.topic,
                               [](char letter) { return g_ascii_iscntrl(letter) || letter == ' '; }),
          "the uri holds a space or a control character: write a space as %20");
  std::ignore = secret_of(broker.access);
  return [broker] { return std::make_shared<WebhookLink>(broker); };
}

}  // namespace sluice::brokers
