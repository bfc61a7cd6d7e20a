// The GObject side of sluicesrc, which is a GstBaseSrc.

#include "elements/source/source.hpp"

#include <algorithm>
#include <variant>

#include "core/base/cores.hpp"
#include "elements/base/element.hpp"
#include "elements/base/login.hpp"
#include "elements/base/video.hpp"
#include "elements/source/file/file_feed.hpp"
#include "elements/source/live/live_feed.hpp"

namespace sluice::gst {
namespace {

/// Frames leave as they arrive, so their times are off by the network's and the decoder's jitter.
constexpr GstClockTime kJitter = 100 * GST_MSECOND;
/// As many as FFmpeg advises.
constexpr unsigned kMostThreads = 16;
constexpr int kMostRate = 1000;
constexpr const char* kModeHelp = "Of a V4L2 device's mode; 0 leaves the choice to it";

/// The sources in this process, which share its cores.
std::atomic<unsigned> sources = 0;

struct State {
  std::mutex mutex;  ///< for `settings`, and for `feed` away from the streaming thread
  SourceSettings settings;
  SourceCounts counts;
  std::unique_ptr<Feed> feed;
};

struct Instance {
  GstBaseSrc parent;
  State* state;
};

State& state_of(void* object) { return *static_cast<Instance*>(object)->state; }

GstBaseSrcClass* parent_class() {
  return static_cast<GstBaseSrcClass*>(g_type_class_peek(GST_TYPE_BASE_SRC));
}

/// A property that is one field of the settings.
struct Setting {
  using Of = SourceSettings;
  std::variant<std::string Of::*, bool Of::*, unsigned Of::*, double Of::*> field;
  GParamSpec* spec;
};

/// A property's id is its place here, from 1. The two below follow.
const std::vector<Setting>& setting_table() {
  using Of = SourceSettings;
  constexpr double kHour = 3600;
  constexpr unsigned kMostPixels = 32768;
  static const Of usual;
  static const std::vector<Setting> all{
      {&Of::uri,
       text_property(
           "uri",
           "A file, /dev/video0, or an rtsp://, http:// or other URI. It reads back without its secrets")},
      {&Of::stream, text_property("stream", "The stream's name in messages and records", "")},
      {&Of::live,
       g_param_spec_boolean("live", "live", "If false, read a URI once and whole, as a file is read", TRUE,
                            G_PARAM_READWRITE)},
      {&Of::decode,
       g_param_spec_boolean(
           "decode", "decode",
           "If false, a camera gives no frames: it is only read for the signals packet and sound", TRUE,
           G_PARAM_READWRITE)},
      {&Of::timeout, number_property("timeout", "Seconds of silence after which the source is down", 0.01,
                                     kHour, usual.timeout)},
      {&Of::max_backoff, number_property("max-backoff", "The longest wait between attempts, in seconds", 0.01,
                                         kHour, usual.max_backoff)},
      {&Of::latency,
       count_property("latency", "Milliseconds of RTSP's jitter buffer", 0, 60000, usual.latency)},
      {&Of::max_lag,
       number_property("max-lag",
                       "Seconds that live video may wait for the decoder before it is shed up to a key frame",
                       0.01, kHour, usual.max_lag)},
      {&Of::decoder_threads,
       count_property("decoder-threads",
                      "Threads of a software decoder; 0 shares the cores among the process's sources", 0,
                      kMostThreads, usual.decoder_threads)},
      {&Of::max_rate,
       number_property("max-rate", "The most frames a second to give; 0 gives all", 0, kMostRate, 0)},
      {&Of::password_file,
       text_property("password-file", "A file that holds the password of the uri's user", "")},
      {&Of::ca_file,
       text_property("ca-file", "PEM certificates to trust for TLS: the camera's own, or its issuer's", "")},
      {&Of::tls_verify, g_param_spec_boolean("tls-verify", "tls-verify", "Check the camera's certificate",
                                             TRUE, G_PARAM_READWRITE)},
      {&Of::width, count_property("width", kModeHelp, 0, kMostPixels, 0)},
      {&Of::height, count_property("height", kModeHelp, 0, kMostPixels, 0)},
  };
  return all;
}

void install_properties(GObjectClass* object_class) {
  guint id = 0;
  for (const Setting& setting : setting_table())
    g_object_class_install_property(object_class, ++id, setting.spec);
  g_object_class_install_property(object_class, ++id,
                                  gst_param_spec_fraction("framerate", "framerate", kModeHelp, 0, 1,
                                                          kMostRate, 1, 0, 1, G_PARAM_READWRITE));
  g_object_class_install_property(
      object_class, ++id,
      g_param_spec_boxed("stats", "stats",
                         "Counts since the start: decoded, frames (sent on), shed, outages and reconnects",
                         GST_TYPE_STRUCTURE, G_PARAM_READABLE));
}

void copy(const GValue* from, std::string& to) { to = take_string(g_value_dup_string(from)); }
void copy(const GValue* from, bool& to) { to = g_value_get_boolean(from) != FALSE; }
void copy(const GValue* from, unsigned& to) { to = g_value_get_uint(from); }
void copy(const GValue* from, double& to) { to = g_value_get_double(from); }
void copy(const std::string& from, GValue* to) { g_value_set_string(to, from.c_str()); }
void copy(bool from, GValue* to) { g_value_set_boolean(to, gboolean{from}); }
void copy(unsigned from, GValue* to) { g_value_set_uint(to, from); }
void copy(double from, GValue* to) { g_value_set_double(to, from); }

void set_property(GObject* object, guint id, const GValue* value, GParamSpec* spec) noexcept {
  const std::scoped_lock lock(state_of(object).mutex);
  SourceSettings& settings = state_of(object).settings;
  if (std::string_view(spec->name) == "framerate") {
    settings.rate_numerator = gst_value_get_fraction_numerator(value);
    settings.rate_denominator = gst_value_get_fraction_denominator(value);
  } else {
    std::visit([&](auto field) { copy(value, settings.*field); }, setting_table()[id - 1].field);
  }
}

void get_property(GObject* object, guint id, GValue* value, GParamSpec* spec) noexcept {
  const std::scoped_lock lock(state_of(object).mutex);
  const SourceSettings& settings = state_of(object).settings;
  const SourceCounts& counts = state_of(object).counts;
  const std::string_view name = spec->name;
  if (name == "uri") {
    copy(shown_form(settings.uri), value);
  } else if (name == "framerate") {
    gst_value_set_fraction(value, settings.rate_numerator, settings.rate_denominator);
  } else if (name == "stats") {
    g_value_take_boxed(
        value,
        gst_structure_new("application/x-sluice-stats", "decoded", G_TYPE_UINT64, counts.decoded.load(),
                          "frames", G_TYPE_UINT64, counts.frames.load(), "outages", G_TYPE_UINT64,
                          counts.outages.load(), "reconnects", G_TYPE_UINT64, counts.reconnects.load(),
                          "shed", G_TYPE_UINT64, counts.shed.load(), nullptr));
  } else {
    std::visit([&](auto field) { copy(settings.*field, value); }, setting_table()[id - 1].field);
  }
}

GstStateChangeReturn change_state(GstElement* element, GstStateChange change) {
  State& state = state_of(element);
  bool live = false;
  // Before the base class starts, which must know whether the source is live.
  const auto start = [&] {
    const std::scoped_lock lock(state.mutex);
    state.counts.decoded = state.counts.frames = state.counts.outages = 0;
    state.counts.reconnects = state.counts.shed = 0;
    state.settings.cores = std::clamp(static_cast<unsigned>(available_cores()) / sources, 1U, kMostThreads);
    live = state.settings.live &&
           with_cause(Cause::bad_setting, [&] { return Address(state.settings.uri); }).scheme != "file";
    require(live || state.settings.decode, Cause::bad_setting, "only a live camera can be read undecoded");
    if (live) {
      state.feed = std::make_unique<LiveFeed>(GST_BASE_SRC(element), state.settings, state.counts);
    } else {
      state.feed = std::make_unique<FileFeed>(GST_BASE_SRC(element), state.settings, state.counts);
    }
  };
  if (change == GST_STATE_CHANGE_READY_TO_PAUSED) {
    if (!guarded(element, start)) return GST_STATE_CHANGE_FAILURE;
    gst_base_src_set_live(GST_BASE_SRC(element), gboolean{live});
  }
  const GstStateChangeReturn result = GST_ELEMENT_CLASS(parent_class())->change_state(element, change);
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY) {
    std::unique_ptr<Feed> ended;  // outlives the lock: closing a connection takes time
    const std::scoped_lock lock(state.mutex);
    ended.swap(state.feed);
  }
  return result;
}

template <bool kFlushing>
gboolean set_flushing(GstBaseSrc* source) {
  const std::scoped_lock lock(state_of(source).mutex);
  if (state_of(source).feed) state_of(source).feed->set_flushing(kFlushing);
  return TRUE;
}

GstFlowReturn create_buffer(GstBaseSrc* source, guint64 /*offset*/, guint /*size*/, GstBuffer** buffer) {
  GstFlowReturn flow = GST_FLOW_CUSTOM_ERROR;
  const bool worked = guarded(GST_ELEMENT(source), [&] { flow = state_of(source).feed->next(*buffer); });
  // After an error the base class would post a second, vaguer one.
  return worked ? flow : GST_FLOW_FLUSHING;
}

/// For an end of stream, the base class waits for the streaming thread while the caller holds the pipeline's
/// state lock. That never ends if the thread is in a sink that has just prerolled: it needs that lock to
/// play.
gboolean send_event(GstElement* element, GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS) {
    const std::scoped_lock lock(state_of(element).mutex);
    if (state_of(element).feed && state_of(element).feed->request_end()) {
      gst_event_unref(event);
      return TRUE;
    }
  }
  return GST_ELEMENT_CLASS(parent_class())->send_event(element, event);
}

gboolean on_event(GstBaseSrc* source, GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_CUSTOM_UPSTREAM) {
    const std::scoped_lock lock(state_of(source).mutex);
    if (state_of(source).feed) state_of(source).feed->observe(event);
  }
  return parent_class()->event(source, event);
}

gboolean answer_duration(State& state, GstQuery* question) {
  GstFormat format = GST_FORMAT_UNDEFINED;
  gst_query_parse_duration(question, &format, nullptr);
  const std::scoped_lock lock(state.mutex);
  const std::optional<gint64> duration = state.feed ? state.feed->duration() : std::nullopt;
  if (format != GST_FORMAT_TIME || !duration) return FALSE;
  gst_query_set_duration(question, format, *duration);
  return TRUE;
}

gboolean query(GstBaseSrc* source, GstQuery* question) {
  if (GST_QUERY_TYPE(question) == GST_QUERY_DURATION) return answer_duration(state_of(source), question);
  if (GST_QUERY_TYPE(question) != GST_QUERY_LATENCY || gst_base_src_is_live(source) == FALSE) {
    return parent_class()->query(source, question);
  }
  gst_query_set_latency(question, TRUE, kJitter, GST_CLOCK_TIME_NONE);
  return TRUE;
}

void initialise_class(gpointer memory, gpointer /*data*/) {
  auto* object_class = static_cast<GObjectClass*>(memory);
  object_class->set_property = set_property;
  object_class->get_property = get_property;
  object_class->finalize = [](GObject* object) {
    --sources;
    delete &state_of(object);
    G_OBJECT_CLASS(parent_class())->finalize(object);
  };
  install_properties(object_class);
  g_signal_new("packet", G_TYPE_FROM_CLASS(memory), G_SIGNAL_RUN_LAST, 0, nullptr, nullptr, nullptr,
               G_TYPE_BOOLEAN, 1, GST_TYPE_SAMPLE);
  g_signal_new("sound", G_TYPE_FROM_CLASS(memory), G_SIGNAL_RUN_LAST, 0, nullptr, nullptr, nullptr,
               G_TYPE_NONE, 1, GST_TYPE_SAMPLE);

  auto* element_class = static_cast<GstElementClass*>(memory);
  element_class->change_state = change_state;
  element_class->send_event = send_event;
  gst_element_class_set_static_metadata(element_class, "Sluice source", "Source/Video/Audio",
                                        "Decodes a file or a camera, reconnects, and contains its errors",
                                        "The Sluice project");
  const CapsPtr caps = raw_video_caps();
  gst_caps_append(caps.get(), gst_caps_new_empty_simple("audio/x-raw"));
  GST_MINI_OBJECT_FLAG_SET(caps.get(), GST_MINI_OBJECT_FLAG_MAY_BE_LEAKED);
  gst_element_class_add_pad_template(element_class,
                                     gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps.get()));

  auto* source_class = static_cast<GstBaseSrcClass*>(memory);
  source_class->negotiate = [](GstBaseSrc* /*source*/) -> gboolean { return TRUE; };  // the decoder chooses
  source_class->decide_allocation = [](GstBaseSrc* /*source*/, GstQuery* allocation) -> gboolean {
    // Buffers are the decoder's: a pool would only be filled.
    while (gst_query_get_n_allocation_pools(allocation) > 0)
      gst_query_remove_nth_allocation_pool(allocation, 0);
    return TRUE;
  };
  source_class->unlock = set_flushing<true>;
  source_class->unlock_stop = set_flushing<false>;
  source_class->create = create_buffer;
  source_class->event = on_event;
  source_class->query = query;
}

void initialise_instance(GTypeInstance* memory, gpointer /*klass*/) noexcept {
  auto* instance = reinterpret_cast<Instance*>(memory);
  instance->state = std::make_unique<State>().release();
  ++sources;
  gst_base_src_set_format(&instance->parent, GST_FORMAT_TIME);
}

}  // namespace

bool register_source(GstPlugin* plugin) {
  source_category();  // for --gst-debug-help to list
  static const GType type =
      g_type_register_static_simple(GST_TYPE_BASE_SRC, "GstSluiceSrc", sizeof(GstBaseSrcClass),
                                    initialise_class, sizeof(Instance), initialise_instance, GTypeFlags{});
  return gst_element_register(plugin, "sluicesrc", GST_RANK_NONE, type) != FALSE;
}

}  // namespace sluice::gst
