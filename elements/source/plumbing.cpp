#include "elements/source/plumbing.hpp"

#include "core/base/error.hpp"
#include "elements/base/messages.hpp"
#include "elements/base/probe.hpp"
#include "elements/source/signal.hpp"

namespace sluice::gst {

GstDebugCategory* source_category() {
  static GstDebugCategory* const category = new_debug_category("sluicesrc", "Sluice source");
  return category;
}

GstElement* add_element(GstElement* bin, const char* factory) {
  GstElement* element = gst_element_factory_make(factory, nullptr);
  require(element != nullptr, "GStreamer's {} is missing: install its plugins", factory);
  gst_bin_add(GST_BIN(bin), element);
  return element;
}

bool has_property(GstElement* element, const char* name) {
  return g_object_class_find_property(G_OBJECT_GET_CLASS(element), name) != nullptr;
}

std::string bytes_in(GstBuffer* buffer) {
  std::string bytes(gst_buffer_get_size(buffer), '\0');
  gst_buffer_extract(buffer, 0, bytes.data(), bytes.size());
  return bytes;
}

std::optional<GstClockTimeDiff> running_time_on(GstPad* pad, GstClockTime time) {
  const EventPtr event(gst_pad_get_sticky_event(pad, GST_EVENT_SEGMENT, 0));
  const GstSegment* segment = nullptr;
  if (event) gst_event_parse_segment(event.get(), &segment);
  if (segment == nullptr || segment->format != GST_FORMAT_TIME || !GST_CLOCK_TIME_IS_VALID(time))
    return std::nullopt;
  guint64 running = 0;
  const int sign = gst_segment_to_running_time_full(segment, GST_FORMAT_TIME, time, &running);
  return sign * static_cast<GstClockTimeDiff>(running);
}

std::string_view media_type(const GstCaps* caps) {
  if (caps == nullptr || gst_caps_get_size(caps) == 0) return {};
  return gst_structure_get_name(gst_caps_get_structure(caps, 0));
}

EventPtr segment_event(GstFormat format) {
  GstSegment segment;
  gst_segment_init(&segment, format);
  return EventPtr(gst_event_new_segment(&segment));
}

bool is_decodebin(GstBin* bin) { return factory_name(GST_ELEMENT(bin)) == "decodebin"; }

void skip_decoders(GstElement* decodebin, GstElementFactoryListType media) {
  // The answer is a GstAutoplugSelectResult, which has no header.
  constexpr int kTry = 0;
  constexpr int kExpose = 1;
  const GstElementFactoryListType skipped = GST_ELEMENT_FACTORY_TYPE_DECODER | media;
  connect_signal(decodebin, "autoplug-select",
                 [skipped](GstPad* /*pad*/, GstCaps* /*caps*/, GstElementFactory* factory) {
                   return gst_element_factory_list_is_type(factory, skipped) != FALSE ? kExpose : kTry;
                 });
}

void take_messages(GstElement* pipeline, std::function<void(GstMessage*)> handler) {
  using Handler = decltype(handler);
  const auto call = [](GstBus* /*bus*/, GstMessage* message, gpointer data) noexcept {
    (*static_cast<Handler*>(data))(message);
    gst_message_unref(message);
    return GST_BUS_DROP;
  };
  gst_bus_set_sync_handler(GST_ELEMENT_BUS(pipeline), call, new Handler(std::move(handler)),
                           [](gpointer data) { delete static_cast<Handler*>(data); });
}

std::string text_of_error(GstMessage* message) {
  GError* error = nullptr;
  gchar* debug = nullptr;
  gst_message_parse_error(message, &error, &debug);
  std::string text = error->message;
  g_error_free(error);
  // Below the line that names the source file, this often has the real cause.
  const std::string details = take_string(debug);
  const size_t end = details.find('\n');
  if (end == std::string::npos) return text;
  const std::string cause = details.substr(end + 1);
  return cause.starts_with(text) ? cause : text + " " + cause;
}

Cause cause_of(GstMessage* message) {
  g_autoptr(GError) error = nullptr;
  gst_message_parse_error(message, &error, nullptr);
  return cause_of(*error);
}

void set_decoder_threads(GstElement* decoder, unsigned threads, bool whole_frames) {
  // FFmpeg's, libvpx's and dav1d's names.
  for (const char* name : {"max-threads", "threads", "n-threads"}) {
    if (has_property(decoder, name)) g_object_set(decoder, name, threads, nullptr);
  }
  if (whole_frames) gst_util_set_object_arg(G_OBJECT(decoder), "thread-type", "frame");
}

}  // namespace sluice::gst
