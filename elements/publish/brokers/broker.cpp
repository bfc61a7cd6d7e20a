#include "elements/publish/brokers/broker.hpp"

#include <glib.h>

#include <algorithm>
#include <array>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/base/text.hpp"
#include "elements/base/login.hpp"

namespace sluice::brokers {
namespace {

constexpr uint64_t kLargestPem = 16 << 20;

struct Scheme {
  std::string_view name;
  Broker::Protocol protocol;
  bool tls;
  int port;
};

constexpr std::array<Scheme, 6> kSchemes{{{"mqtt", Broker::Protocol::mqtt, false, 1883},
                                          {"mqtts", Broker::Protocol::mqtt, true, 8883},
                                          {"kafka", Broker::Protocol::kafka, false, 9092},
                                          {"kafkas", Broker::Protocol::kafka, true, 9092},
                                          {"http", Broker::Protocol::webhook, false, 80},
                                          {"https", Broker::Protocol::webhook, true, 443}}};

const Scheme* known_scheme(const std::string& uri) {
  const auto found = std::ranges::find(kSchemes, scheme_of(uri), &Scheme::name);
  return found != kSchemes.end() ? &*found : nullptr;
}

Broker::Host host_in(const std::string& text, int default_port) {
  g_autofree gchar* name = nullptr;
  int port = -1;
  const bool parsed =
      g_uri_split_network(("x://" + text).c_str(), G_URI_FLAGS_NONE, nullptr, &name, &port, nullptr) != FALSE;
  require(parsed && *name != '\0' && port != 0 && text.find_first_of("# \t\r\n") == std::string::npos,
          "the uri needs a HOST or HOST:PORT after its ://, with a port from 1 to 65535");
  return {name, port < 0 ? default_port : port};
}

void take_login(const UserInfo& login, Access& access) {
  require(access.username.empty(), "the user is given twice: in the uri and as username");
  access.username = unescaped(login.user);
  if (!login.password) return;
  require(access.password.empty(), "the password is given twice: in the uri and as password");
  access.password = unescaped(*login.password);
}

void check(const Access& access, const Scheme& scheme) {
  const auto passwords = std::ranges::count(
      std::array{access.password.empty(), access.password_file.empty(), access.password_env.empty()}, false);
  require(passwords <= 1, "give only one of a password, password-file and password-env");
  require(passwords == 0 || !access.username.empty(), "a password needs a username");
  require(access.secret.empty() || access.secret_file.empty(), "give only one of secret and secret-file");
  require(
      scheme.protocol == Broker::Protocol::webhook || (access.secret.empty() && access.secret_file.empty()),
      "secret and secret-file sign a webhook's requests, so they are for http:// and https://");
  require(access.cert_file.empty() == access.key_file.empty(),
          "give both cert-file and key-file, or neither");
  require(scheme.tls || (access.ca_file.empty() && access.cert_file.empty()),
          "ca-file and cert-file are for TLS, which {0}:// does not use: write {0}s://", scheme.name);
  for (const std::string& file : {access.ca_file, access.cert_file, access.key_file}) {
    require(file.empty() || read_file(file, kLargestPem).find("-----BEGIN ") != std::string::npos,
            "{} is not a PEM file", file);
  }
}

}  // namespace

std::string Broker::Host::text() const {
  return name.find(':') == std::string::npos ? fmt::format("{}:{}", name, port)
                                             : fmt::format("[{}]:{}", name, port);
}

bool Broker::named_by(const std::string& uri) { return known_scheme(uri) != nullptr; }

std::string Broker::without_login(const std::string& uri) {
  if (const Scheme* scheme = known_scheme(uri); scheme != nullptr && scheme->protocol == Protocol::webhook) {
    const std::string rest = uri.substr(scheme->name.size() + 3);
    return fmt::format("{}://{}", scheme->name, rest.substr(find_host(rest).value_or(0)));
  }
  const size_t start = std::min(uri.find("://"), uri.size());
  const size_t host = std::min(std::max(uri.rfind('@') + 1, start + 3), uri.size());
  return uri.substr(0, start + 3) + uri.substr(host, uri.find('?', host) - host);
}

bool Broker::is_well_formed(const std::string& uri) {
  try {
    return !Broker(uri, {}).hosts.empty();
  } catch (const Error&) {
    return false;
  }
}

Broker::Broker(const std::string& uri, Access given) : access(std::move(given)) {
  const Scheme* scheme = known_scheme(uri);
  if (scheme == nullptr) fail("the uri names no broker");
  protocol = scheme->protocol;
  tls = scheme->tls;

  std::string rest = uri.substr(scheme->name.size() + 3);
  if (protocol == Protocol::webhook) {
    const std::optional<size_t> host = find_host(rest);
    require(host.has_value(),
            "the uri is ambiguous: write / and ? in a password as %2F and %3F, and @ after the host as %40");
    if (*host > 0) take_login(UserInfo(rest.substr(0, *host - 1)), access);
    topic = rest.substr(std::min(rest.find_first_of("/?", *host), rest.size()));
    rest = rest.substr(*host, rest.size() - *host - topic.size());
  } else if (const size_t at = rest.rfind('@'); at != std::string::npos) {
    // Part of a password could be taken for the host, and be sent to a name server.
    require(at < rest.find('/'),
            "the uri is ambiguous: write / in a password as %2F, and @ in a topic as %40");
    const bool in_query = g_regex_match_simple(R"(^[^:]*(:\d+)?\?[\w.-]+=)", rest.substr(0, at).c_str(),
                                               G_REGEX_RAW, GRegexMatchFlags{}) != FALSE;
    require(!in_query, "the uri is ambiguous: it takes no ?options, and ? in a password is written %3F");
    take_login(UserInfo(rest.substr(0, at)), access);
    rest.erase(0, at + 1);
  }
  require(rest.find('?') == std::string::npos, "the uri takes no ?options: set the element's properties");
  const size_t slash = std::min(rest.find('/'), rest.size());
  if (slash < rest.size()) topic = unescaped(rest.substr(slash + 1));
  for (size_t start = 0; start <= slash;) {
    const size_t end = std::min(rest.find(',', start), slash);
    hosts.push_back(host_in(rest.substr(start, end - start), scheme->port));
    start = end + 1;
  }
  shown = fmt::format("{}://{}", scheme->name, servers());
  check(access, *scheme);
}

std::string Broker::servers() const {
  std::vector<std::string> texts;
  for (const Host& host : hosts) texts.push_back(host.text());
  return joined(texts, ",");
}

std::string Broker::password() const {
  if (!access.password_env.empty()) {
    const char* value = g_getenv(access.password_env.c_str());
    // The name is left out: a shell may have put the variable's value in its place.
    if (value == nullptr || *value == '\0') fail("the variable that password-env names is empty or not set");
    return value;
  }
  return access.password_file.empty() ? access.password : read_password(access.password_file);
}

std::string Broker::without_secrets(std::string text) const {
  // A short name is also part of many words.
  for (const std::string& secret : {access.username, topic}) mask(text, secret, true);
  return text;
}

std::shared_ptr<void> Broker::retain([[maybe_unused]] RetainedTopics topics) const {
#if SLUICE_WITH_MQTT
  if (protocol == Protocol::mqtt) return mqtt_retain(*this, std::move(topics));
#endif
  fail("{} cannot retain messages", shown);
}

LinkFactory Broker::link_factory() const {
  if (protocol == Protocol::webhook) return webhook_link_factory(*this);
#if SLUICE_WITH_MQTT
  if (protocol == Protocol::mqtt) return mqtt_link_factory(*this);
#endif
#if SLUICE_WITH_KAFKA
  if (protocol == Protocol::kafka) return kafka_link_factory(*this);
#endif
  fail("cannot publish to {}: Sluice was built without {}", shown,
       protocol == Protocol::mqtt ? "libmosquitto (Meson option mqtt)" : "librdkafka (Meson option kafka)");
}

}  // namespace sluice::brokers
