#include "elements/source/live/demuxer.hpp"

#include "core/base/error.hpp"
#include "elements/base/pads.hpp"
#include "elements/base/probe.hpp"
#include "elements/source/file/program_stream.hpp"
#include "elements/source/signal.hpp"

namespace sluice::gst {
namespace {

/// Added to running times, which are negative for packets that lie before their segment.
constexpr Nanoseconds kHeadroom = 3600 * GST_SECOND;

/// The name of the element of this GstElementFactoryListType that GStreamer ranks highest; empty if none.
std::string best_factory(GstElementFactoryListType type, const GstCaps* caps) {
  GList* all = gst_element_factory_list_get_elements(type, GST_RANK_MARGINAL);
  GList* fitting = gst_element_factory_list_filter(all, caps, GST_PAD_SINK, gst_caps_is_fixed(caps));
  fitting = g_list_sort(fitting, gst_plugin_feature_rank_compare_func);
  std::string name;
  for (GList* item = fitting; item != nullptr && name.empty(); item = item->next) {
    // Those that take anything, such as parsebin, would bring the waiting back.
    auto* factory = static_cast<GstElementFactory*>(item->data);
    if (gst_element_factory_can_sink_all_caps(factory, GST_CAPS_ANY) == FALSE)
      name = GST_OBJECT_NAME(factory);
  }
  gst_plugin_feature_list_free(fitting);
  gst_plugin_feature_list_free(all);
  return name;
}

bool is_of_one_type(const GstCaps* caps) {
  for (guint index = 1; index < gst_caps_get_size(caps); ++index) {
    if (gst_structure_get_name(gst_caps_get_structure(caps, index)) != media_type(caps)) return false;
  }
  return !media_type(caps).empty();
}

std::optional<Media> media_of(std::string_view type) {
  if (type.starts_with("video/") || type.starts_with("image/")) return Media::video;
  return type.starts_with("audio/") ? std::optional(Media::audio) : std::nullopt;
}

/// H.264 and H.265 get one form, whatever the camera sends and the decoder takes.
const char* packet_format(std::string_view type) {
  if (type == "video/x-h264") return "video/x-h264,stream-format=avc,alignment=au";
  return type == "video/x-h265" ? "video/x-h265,stream-format=hvc1,alignment=au" : "ANY";
}

EventPtr orientation_on(GstPad* pad) {
  for (EventPtr& event : sticky_events(pad, GST_EVENT_TAG)) {
    GstTagList* tags = nullptr;
    gst_event_parse_tag(event.get(), &tags);
    if (gst_tag_list_get_tag_size(tags, GST_TAG_IMAGE_ORIENTATION) > 0) return std::move(event);
  }
  return nullptr;
}

GstClockTime packet_time(GstPad* pad, GstClockTime time) {
  const std::optional<Nanoseconds> running = running_time_on(pad, time);
  return running ? std::max<Nanoseconds>(kHeadroom + *running, 0) : GST_CLOCK_TIME_NONE;
}

GstPad* source_pad_of(GstElement* element) { return static_cast<GstPad*>(element->srcpads->data); }

/// tsdemux bends a stream's own times towards those of its input, unless that is plain bytes.
void hide_arrival_times(GstElement* demuxer) {
  add_pad_probe(static_cast<GstPad*>(demuxer->sinkpads->data),
                GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                [](GstPad* /*pad*/, GstPadProbeInfo* info) {
                  if (const GstEvent* event = probed_event(info); event == nullptr) {
                    GstBuffer* buffer = writable_buffer(info);
                    buffer->pts = buffer->dts = GST_CLOCK_TIME_NONE;
                  } else if (event->type == GST_EVENT_SEGMENT) {
                    replace_probed(info, segment_event(GST_FORMAT_BYTES).release());
                  }
                  return GST_PAD_PROBE_OK;
                });
}

}  // namespace

Demuxer::Demuxer(Listener listener, Options options)
    : listener_(std::move(listener)),
      options_(std::move(options)),
      pipeline_(adopt(gst_pipeline_new(nullptr))) {
  take_messages(pipeline(), [this](GstMessage* message) {
    if (message->type == GST_MESSAGE_ERROR)
      listener_.failed(options_.explain ? options_.explain(message) : Failure{text_of_error(message)});
  });
}

Demuxer::~Demuxer() { stop(); }

void Demuxer::start() {
  if (gst_element_set_state(pipeline(), GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE)
    listener_.failed({"It cannot be opened."});
}

void Demuxer::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    stopped_.notify_all();
  }
  gst_element_set_state(pipeline(), GST_STATE_NULL);
}

void Demuxer::take_output(GstElement* element, bool sole_source) {
  if (element->numsrcpads > 0) {
    take_pad(source_pad_of(element), sole_source);
    return;
  }
  connect_signal(element, "pad-added", [this](GstPad* pad) { take_pad(pad, false); });
  // A playlist's demuxer replaces its pads when it changes to another bit rate.
  connect_signal(element, "pad-removed", [this](GstPad* pad) {
    const std::scoped_lock lock(mutex_);
    for (const Media media : kAllMedia) {
      if (tracks_[media].origin == pad) tracks_[media].origin = nullptr;
    }
  });
  if (sole_source) connect_signal(element, "no-more-pads", [this] { report_missing(); });
}

void Demuxer::take_pad(GstPad* pad, bool only) {
  const std::scoped_lock lock(mutex_);
  if (stopping_) return;
  CapsPtr caps(gst_pad_get_current_caps(pad));
  if (!caps) caps.reset(gst_pad_query_caps(pad, nullptr));
  if (is_of_one_type(caps.get())) {
    route(pad, caps.get(), only);
    return;
  }
  GstElement* finder = append(pad, "typefind");
  connect_signal(finder, "have-type", [this, finder, only](guint /*probability*/, GstCaps* type) {
    const std::scoped_lock inner(mutex_);
    if (!stopping_) route(source_pad_of(finder), type, only);
  });
  gst_element_sync_state_with_parent(finder);
}

void Demuxer::route(GstPad* pad, GstCaps* caps, bool only) {
  const std::string unpacker =
      best_factory(GST_ELEMENT_FACTORY_TYPE_DEPAYLOADER | GST_ELEMENT_FACTORY_TYPE_DEMUXER, caps);
  if (!unpacker.empty()) {
    GstElement* element = append(pad, unpacker.c_str());
    if (unpacker == "tsdemux") hide_arrival_times(element);
    if (unpacker == "mpegpsdemux") mend_program_stream(element);
    take_output(element, only);
    gst_element_sync_state_with_parent(element);
    return;
  }
  if (media_type(caps) == "application/x-rtp") {
    const gchar* kind = gst_structure_get_string(gst_caps_get_structure(caps, 0), "media");
    listener_.missing(g_strcmp0(kind, "audio") == 0 ? Media::audio : Media::video);
  }
  const std::optional<Media> media = media_of(media_type(caps));
  if (media && listener_.wanted[*media] && tracks_[*media].origin == nullptr) {
    tracks_[*media].origin = pad;
    end_track(pad, caps, *media);
  } else {
    drop_buffers(pad);
  }
  if (only) report_missing();
}

GstElement* Demuxer::append(GstPad* pad, const char* factory) {
  GstElement* element = add_element(pipeline(), factory);
  const PadPtr sink(gst_element_get_static_pad(element, "sink"));
  require(sink && gst_pad_link_full(pad, sink.get(), GST_PAD_LINK_CHECK_HIERARCHY) == GST_PAD_LINK_OK,
          "GStreamer's {} does not take its stream", factory);
  return element;
}

/// There is no sink, which would wait for the clock and drop key frames that lie before their segment.
void Demuxer::end_track(GstPad* pad, GstCaps* caps, Media media) {
  const std::string_view type = media_type(caps);
  const bool framed = type.starts_with("image/") || type.ends_with("/x-raw");
  const std::string parser_name = framed ? "" : best_factory(GST_ELEMENT_FACTORY_TYPE_PARSER, caps);
  // A depayloader that is left to choose takes the repeated parameter sets out, which the gate looks for.
  GstElement* whole = append(pad, "capsfilter");
  if ((type == "video/x-h264" || type == "video/x-h265") &&
      is_of_type(GST_PAD_PARENT(pad), GST_ELEMENT_FACTORY_TYPE_DEPAYLOADER)) {
    gst_util_set_object_arg(G_OBJECT(whole), "caps",
                            fmt::format("{},stream-format=byte-stream,alignment=au", type).c_str());
  }
  GstElement* parser = parser_name.empty() ? nullptr : append(source_pad_of(whole), parser_name.c_str());
  GstElement* filter = append(source_pad_of(parser != nullptr ? parser : whole), "capsfilter");
  gst_util_set_object_arg(G_OBJECT(filter), "caps", packet_format(type));
  add_pad_probe(source_pad_of(filter), GST_PAD_PROBE_TYPE_BUFFER,
                [this, media](GstPad* end, GstPadProbeInfo* info) {
                  on_packet(end, GST_PAD_PROBE_INFO_BUFFER(info), media);
                  return GST_PAD_PROBE_DROP;
                });
  on_eos(source_pad_of(filter), [this, media] {
    std::unique_lock lock(mutex_);
    const bool leads = media == Media::video || tracks_.video.origin == nullptr;
    lock.unlock();
    if (leads) listener_.failed({"The stream ended."});
  });
  gst_element_sync_state_with_parent(filter);
  if (parser != nullptr) gst_element_sync_state_with_parent(parser);
  gst_element_sync_state_with_parent(whole);
}

void Demuxer::report_missing() {
  const std::scoped_lock lock(mutex_);
  for (const Media media : kAllMedia) {
    if (listener_.wanted[media] && tracks_[media].origin == nullptr) listener_.missing(media);
  }
}

void Demuxer::on_packet(GstPad* pad, GstBuffer* buffer, Media media) {
  Packet packet{BufferPtr(gst_buffer_copy(buffer)), CapsPtr(gst_pad_get_current_caps(pad)),
                orientation_on(pad)};
  if (!packet.caps) return;
  packet.data->pts = packet_time(pad, buffer->pts);
  const GstClockTime order = packet_time(pad, GST_BUFFER_DTS_OR_PTS(buffer));
  if (options_.max_lead && GST_CLOCK_TIME_IS_VALID(order))
    keep_pace(tracks_[media], static_cast<Nanoseconds>(order));
  if (options_.inspect) options_.inspect(media, packet);
  listener_.packet(media, std::move(packet));
}

void Demuxer::keep_pace(Track& track, Nanoseconds time) {
  constexpr Nanoseconds kJump = 5 * GST_SECOND;  // a longer wait is a jump of the stream's clock
  std::unique_lock lock(mutex_);
  const Nanoseconds now = steady_now();
  const auto wait = [&] { return time + *track.pace_offset - *options_.max_lead - now; };
  if (!track.pace_offset || wait() > kJump) track.pace_offset = now - time;
  stopped_.wait_for(lock, std::chrono::nanoseconds(wait()), [&] { return stopping_; });
}

}  // namespace sluice::gst
