#include "elements/source/live/decoder.hpp"

#include <utility>

#include "core/base/error.hpp"
#include "elements/base/probe.hpp"
#include "elements/base/video.hpp"
#include "elements/source/signal.hpp"

namespace sluice::gst {

Decoder::Decoder(Options options)
    : options_(std::move(options)),
      input_(adopt(gst_pad_new("packets", GST_PAD_SRC))),
      pipeline_(adopt(gst_pipeline_new(nullptr))) {
  const bool video = options_.media == Media::video;
  GstElement* bin = add_element(pipeline_.get(), "decodebin");
  GstElement* sink = add_element(pipeline_.get(), "appsink");
  gst_util_set_object_arg(G_OBJECT(sink), "caps", video ? "video/x-raw" : "audio/x-raw");
  g_object_set(sink, "sync", FALSE, "async", FALSE, nullptr);
  playback_.emplace(pipeline_.get(), video ? GST_APP_SINK(sink) : nullptr, std::nullopt);
  if (video) options_.hardware.attach(pipeline_.get(), bin, GST_APP_SINK(sink), options_.may_use_hardware);

  // The sink only negotiates. Whatever would make it wait for its state to change stops here.
  add_pad_probe(GST_BASE_SINK_PAD(sink), GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                [this](GstPad* pad, GstPadProbeInfo* info) {
                  if (const GstEvent* event = probed_event(info)) {
                    const bool waits = event->type == GST_EVENT_EOS || event->type == GST_EVENT_GAP;
                    return waits ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
                  }
                  take(BufferPtr(static_cast<GstBuffer*>(std::exchange(info->data, nullptr))),
                       CapsPtr(gst_pad_get_current_caps(pad)));
                  return GST_PAD_PROBE_HANDLED;
                });
  connect_signal(bin, "pad-added", [sink](GstPad* pad) { gst_pad_link(pad, GST_BASE_SINK_PAD(sink)); });
  connect_signal(bin, "element-added", [this, video](GstElement* element) {
    if (video && is_of_type(element, GST_ELEMENT_FACTORY_TYPE_DECODER)) options_.set_up(element);
  });
  connect_signal(bin, "unknown-type", [](GstPad* /*pad*/, GstCaps* caps) {
    fail("No installed decoder reads its {}.", media_type(caps));
  });
  take_messages(pipeline_.get(), [this](GstMessage* message) {
    options_.hardware.share_contexts(message);
    if (message->type != GST_MESSAGE_ERROR) return;
    const std::scoped_lock lock(mutex_);
    if (!error_) error_ = text_of_error(message);
  });
  gst_pad_use_fixed_caps(input_.get());
  gst_pad_link_full(input_.get(), static_cast<GstPad*>(bin->sinkpads->data), GST_PAD_LINK_CHECK_NOTHING);
  gst_pad_set_active(input_.get(), TRUE);
  gst_element_set_state(pipeline_.get(), GST_STATE_PAUSED);  // nothing here waits for a clock
}

Decoder::~Decoder() {
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
  gst_pad_set_active(input_.get(), FALSE);
  pipeline_.reset();
}

/// A copy of a buffer shares its memory, which the decoder's pool then gives up and allocates anew. On a GPU
/// that stops all streams. NVDEC lets go of a frame only as the push of its packet ends, so it is kept until
/// then.
void Decoder::take(BufferPtr frame, CapsPtr caps) {
  has_given_frames_ = true;
  const bool within_push = std::this_thread::get_id() == owner_;
  if (within_push) give_kept();
  if (within_push && gst_buffer_is_writable(frame.get()) == FALSE && !is_in_system_memory(frame.get())) {
    kept_ = {std::move(frame), std::move(caps)};
  } else {
    options_.frame(writable(std::move(frame)), std::move(caps));
  }
}

void Decoder::give_kept() {
  if (kept_.first) options_.frame(writable(std::move(kept_.first)), std::move(kept_.second));
}

std::optional<std::string> Decoder::decode(const Packet& packet) {
  const bool first = !caps_;
  if (first) gst_pad_push_event(input_.get(), gst_event_new_stream_start("camera"));
  if (first || gst_caps_is_equal(caps_.get(), packet.caps.get()) == FALSE) {
    caps_.reset(gst_caps_ref(packet.caps.get()));
    gst_pad_push_event(input_.get(), gst_event_new_caps(caps_.get()));
  }
  if (first) gst_pad_push_event(input_.get(), segment_event(GST_FORMAT_TIME).release());
  if (packet.orientation && packet.orientation != orientation_) {
    orientation_.reset(gst_event_ref(packet.orientation.get()));
    gst_pad_push_event(input_.get(), gst_event_ref(orientation_.get()));
  }
  const GstFlowReturn flow = gst_pad_push(input_.get(), gst_buffer_ref(packet.data.get()));
  give_kept();
  const std::scoped_lock lock(mutex_);
  if (flow != GST_FLOW_OK && !error_)
    error_ = fmt::format("Its {} cannot be decoded ({}).", media_type(caps_.get()), gst_flow_get_name(flow));
  return error_;
}

void Decoder::drain() {
  gst_pad_push_event(input_.get(), gst_event_new_eos());
  give_kept();
}

}  // namespace sluice::gst
