#include "elements/publish/publisher.hpp"

#include "elements/base/login.hpp"
#include "elements/meta/results_meta.hpp"
#include "elements/publish/brokers/spool_files.hpp"
#include "elements/publish/brokers/spool_folder.hpp"
#include "elements/publish/outputs.hpp"

namespace sluice::gst {
namespace {

using brokers::absolute;

constexpr auto kSetting =
    static_cast<GParamFlags>(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY);
constexpr guint64 kMebibyte = 1U << 20U;
constexpr const char* kUsualMechanism = "PLAIN";
constexpr const char* kStopEvent = "sluice-stopping";
constexpr const char* kNewsEvent = "sluice-news";

/// Which part of a wrong address is the secret cannot be known.
std::string shown_uri(const std::string& uri) {
  const size_t scheme_end = uri.find("://");
  const bool sound = brokers::Broker::named_by(uri)
                         ? brokers::Broker::is_well_formed(uri)
                         : scheme_end == std::string::npos || uri.starts_with("file:") ||
                               uri.starts_with('/') || uri.starts_with('.');
  return sound ? shown_form(uri) : uri.substr(0, scheme_end) + "://***";
}

brokers::Access access_of(const std::function<std::string(const char*)>& property) {
  return {.username = property("username"),
          .password = property("password"),
          .password_file = absolute(property("password-file")),
          .password_env = property("password-env"),
          .client_id = property("client-id"),
          .sasl_mechanism = property("sasl-mechanism"),
          .ca_file = absolute(property("ca-file")),
          .cert_file = absolute(property("cert-file")),
          .key_file = absolute(property("key-file")),
          .secret = property("secret"),
          .secret_file = absolute(property("secret-file"))};
}

brokers::Broker broker_of(std::map<std::string, std::string> properties) {
  properties.emplace("sasl-mechanism", kUsualMechanism);
  brokers::Access access = access_of([&](const char* name) { return properties[name]; });
  GValue verify = G_VALUE_INIT;
  if (gst_value_deserialize(g_value_init(&verify, G_TYPE_BOOLEAN), properties["tls-verify"].c_str()) != FALSE)
    access.tls_verify = g_value_get_boolean(&verify) != FALSE;
  return {properties["uri"], access};
}

void send_upstream(GstElement* publisher, GstStructure* fields) {
  gst_pad_send_event(static_cast<GstPad*>(publisher->srcpads->data),
                     gst_event_new_custom(GST_EVENT_CUSTOM_UPSTREAM, fields));
}

}  // namespace

bool names_broker(const std::string& uri) { return brokers::Broker::named_by(uri); }

void check_publisher(std::map<std::string, std::string> properties) {
  const std::string uri = properties["uri"];
  std::ignore = Omissions(properties["omit"]);
  if (!brokers::Broker::named_by(uri)) {
    check_file(uri);
    return;
  }
  const brokers::Broker broker = broker_of(std::move(properties));
  std::ignore = broker.password();
  std::ignore = broker.link_factory();
}

void announce_stop(GstElement* publisher) { send_upstream(publisher, gst_structure_new_empty(kStopEvent)); }

void announce_event(GstElement* publisher, const ZoneEvent& event) {
  const BufferPtr carrier(gst_buffer_new());
  set_results(carrier.get(), {.events = {event}});
  send_upstream(publisher, gst_structure_new(kNewsEvent, "buffer", GST_TYPE_BUFFER, carrier.get(), nullptr));
}

std::shared_ptr<void> retain_topics(std::map<std::string, std::string> properties, RetainedTopics topics) {
  return broker_of(std::move(properties)).retain(std::move(topics));
}

std::string spool_path(const std::string& folder, const std::string& uri) {
  return brokers::spool_in(folder, uri);
}

std::vector<std::string> reassign_spools(const std::string& folder,
                                         const std::vector<std::pair<std::string, std::string>>& users) {
  return brokers::hand_over_spools(folder, users);
}

Properties Publisher::properties() {
  return {text_property(
              "uri",
              "Where the records go: a path or a file:// URI, which is overwritten; - for standard "
              "output (give gst-launch -q to keep its own messages out); mqtt[s]://HOST[:PORT][/TOPIC]; "
              "kafka[s]://HOST[:PORT][,HOST...][/TOPIC]; or a webhook's http[s]:// address. Reads back "
              "without its secrets",
              "-"),
          flag_property("append", "Add to a file instead of overwriting it", false),
          flag_property("events-only", "Leave out the records that have no events", false),
          text_property(
              "omit", "Keys to leave out of records and their objects, such as tensors,attributes.embedding"),
          flag_property("ignore-broken-pipe",
                        "Let a live stream go on when the reader of standard output has left", false),
          text_property("spool",
                        "The file in which records wait for the broker. If unset, one in "
                        "$XDG_STATE_HOME/sluice/spool; if empty, they wait in memory"),
          g_param_spec_uint64("spool-size", "spool-size",
                              "The most bytes in the spool. When it is full, the oldest records are dropped",
                              kMebibyte, kMebibyte * kMebibyte, 128 * kMebibyte, kSetting),
          number_property("drain-timeout", "The most seconds to wait for the output at the end of the stream",
                          0, 3600, 5),
          text_property("username", "The user's name at the broker"),
          text_property("password", "The user's password. Reads back as unset"),
          text_property("password-file", "A file that holds the password"),
          text_property("password-env", "An environment variable that holds the password"),
          text_property("secret",
                        "The key with which a webhook's requests are signed, in the header "
                        "X-Sluice-Signature. Reads back as unset"),
          text_property("secret-file", "A file that holds that key"),
          text_property("client-id", "The name that the broker knows this connection by"),
          text_property("sasl-mechanism", "How to log in to Kafka: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512",
                        kUsualMechanism),
          flag_property("idempotence",
                        "Use Kafka's idempotent producer. Turn it off for a broker that refuses one", true),
          text_property("ca-file", "PEM certificates to trust for TLS. If unset, the system's"),
          text_property("cert-file", "A PEM client certificate for TLS"),
          text_property("key-file", "The client certificate's PEM key, unencrypted"),
          flag_property("tls-verify", "Check the broker's certificate and name", true),
          g_param_spec_boxed(
              "stats", "stats", "Records published, spooled and dropped, and whether connected",
              GST_TYPE_STRUCTURE, static_cast<GParamFlags>(G_PARAM_READABLE | G_PARAM_STATIC_STRINGS))};
}

void Publisher::start() {
  events_only_ = flag("events-only");
  omissions_ = Omissions(text("omit"));
  live_ = true;
  stopping_ = false;
  std::unique_ptr<Destination> opened = with_cause(Cause::bad_setting, [&] { return open(); });
  const std::scoped_lock lock(mutex_);
  destination_ = std::move(opened);
}

void Publisher::stop() {
  if (!destination_) return;
  std::unique_lock lock(mutex_);
  const std::unique_ptr<Destination> closing = std::move(destination_);
  last_stats_ = closing->stats();
  // Closing may wait, and post messages whose handlers read the counts.
  lock.unlock();
  const DeliveryStats at_end = closing->close();
  lock.lock();
  last_stats_ = at_end;
  last_stats_.connected = false;
}

bool Publisher::source_event(EventPtr event) {
  if (gst_event_has_name(event.get(), kStopEvent) != FALSE) {
    stopping_ = true;
  } else if (gst_event_has_name(event.get(), kNewsEvent) != FALSE) {
    const GValue* carrier = gst_structure_get_value(gst_event_get_structure(event.get()), "buffer");
    const std::scoped_lock lock(mutex_);
    if (destination_) publish_event(find_results(gst_value_get_buffer(carrier))->events.at(0));
  } else {
    return Element::source_event(std::move(event));
  }
  return true;
}

void Publisher::get_property(const GParamSpec* spec, GValue* value) const {
  const std::string_view name = spec->name;
  if (name == "stats") {
    const std::scoped_lock lock(mutex_);
    const DeliveryStats stats = destination_ ? destination_->stats() : last_stats_;
    g_value_take_boxed(value, gst_structure_new("application/x-sluice-stats", "published", G_TYPE_UINT64,
                                                stats.published, "spooled", G_TYPE_UINT64, stats.spooled,
                                                "dropped", G_TYPE_UINT64, stats.dropped, "connected",
                                                G_TYPE_BOOLEAN, stats.connected ? TRUE : FALSE, nullptr));
  } else if (name == "uri") {
    g_value_set_string(value, shown_uri(given("uri")).c_str());
  } else if (name != "password" && name != "secret") {
    Element::get_property(spec, value);
  }
}

void Publisher::publish(const std::string& stream, std::string_view line, bool has_events) {
  if (has_events || !events_only_)
    omissions_.empty() ? destination_->write(stream, line)
                       : destination_->write(stream, omissions_.apply(line));
  if (gst_debug_category_get_threshold(debug_category()) < GST_LEVEL_DEBUG) return;
  const DeliveryStats stats = destination_->stats();
  GST_DEBUG_OBJECT(element(), "%s",
                   fmt::format("record {}; so far {} published, {} spooled, {} dropped; {}",
                               has_events || !events_only_ ? "queued" : "skipped", stats.published,
                               stats.spooled, stats.dropped, stats.connected ? "connected" : "not connected")
                       .c_str());
}

void Publisher::finish() {
  if (destination_) destination_->finish();
}

std::string Publisher::given(const char* name) const {
  GValue value = G_VALUE_INIT;
  Element::get_property(g_object_class_find_property(G_OBJECT_GET_CLASS(element()), name),
                        g_value_init(&value, G_TYPE_STRING));
  std::string copy = take_string(g_value_dup_string(&value));
  g_value_unset(&value);
  return copy;
}

std::unique_ptr<Destination> Publisher::open() const {
  const std::string uri = given("uri");
  Destination::Owner owner{.drain_timeout = std::chrono::round<std::chrono::steady_clock::duration>(
                               std::chrono::duration<double>(number("drain-timeout"))),
                           .may_wait = [this] { return !live_ && !stopping_; },
                           .flushing = [this] { return source_is_flushing(); },
                           .report =
                               [this](const std::string& message, std::optional<Cause> trouble) {
                                 trouble ? post_warning(message, *trouble) : post_info(message);
                               }};
  if (!brokers::Broker::named_by(uri))
    return open_file({uri, flag("append"), flag("ignore-broken-pipe")}, std::move(owner));

  brokers::Access access = access_of([this](const char* name) { return given(name); });
  access.tls_verify = flag("tls-verify");
  access.idempotence = flag("idempotence");
  const brokers::Broker broker(uri, access);
  g_autofree gchar* spool = nullptr;
  guint64 size = 0;
  g_object_get(element(), "spool", &spool, "spool-size", &size, nullptr);
  return open_broker(
      {broker, spool == nullptr ? brokers::default_spool(broker, size)
                                : brokers::SpoolSettings{.path = absolute(spool), .most_bytes = size}},
      std::move(owner));
}

}  // namespace sluice::gst
