#include "elements/source/file/reader.hpp"

#include "elements/source/arrival.hpp"

namespace sluice::gst {
namespace {

GstPad* pad_of(GstAppSink* sink) { return GST_BASE_SINK_PAD(sink); }

}  // namespace

Reader::Reader(const Access& access, Options options)
    : access_(&access), options_(std::move(options)), pipeline_(adopt(gst_pipeline_new(nullptr))) {
  GstElement* decoder = add_element(pipeline_.get(), "uridecodebin");
  sink_ = GST_APP_SINK(add_element(pipeline_.get(), "appsink"));
  const CapsPtr caps(gst_caps_new_empty_simple(options_.audio ? "audio/x-raw" : "video/x-raw"));
  g_object_set(decoder, "uri", access.address.uri.c_str(), nullptr);
  g_signal_connect(decoder, "autoplug-select", G_CALLBACK(choose_decoder), this);
  g_signal_connect(decoder, "no-more-pads", G_CALLBACK(check_linked), this);
  g_signal_connect(decoder, "source-setup", G_CALLBACK(set_up_source), this);
  g_signal_connect(decoder, "pad-added", G_CALLBACK(link), this);

  const guint waiting = options_.audio ? 64 : 2;
  g_object_set(sink_, "caps", caps.get(), "sync", FALSE, "async", FALSE, "max-buffers", waiting,
               "enable-last-sample", FALSE, "wait-on-eos", FALSE, nullptr);
  GstAppSinkCallbacks callbacks{};
  callbacks.new_sample = [](GstAppSink* /*sink*/, gpointer self) {
    static_cast<Reader*>(self)->options_.decoded();
    static_cast<Reader*>(self)->options_.wake();
    return GST_FLOW_OK;
  };
  callbacks.eos = [](GstAppSink* /*sink*/, gpointer self) { static_cast<Reader*>(self)->options_.wake(); };
  gst_app_sink_set_callbacks(sink_, &callbacks, this, nullptr);
  take_messages(pipeline_.get(), [this](GstMessage* message) { on_message(message); });
  // First, so that its probes have seen a packet before it is announced.
  playback_.emplace(pipeline_.get(), options_.audio ? nullptr : sink_, Playback::Options{access.address.uri});
  g_signal_connect(pipeline_.get(), "deep-element-added", G_CALLBACK(set_up_element), this);
  // A pipeline that has had an error never reaches PLAYING, and what was downloaded must still come out.
  gst_element_set_locked_state(GST_ELEMENT(sink_), TRUE);
  gst_element_set_state(GST_ELEMENT(sink_), GST_STATE_PLAYING);
  gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
}

Reader::~Reader() {
  gst_element_set_state(GST_ELEMENT(sink_), GST_STATE_NULL);
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
}

void Reader::set_up_source(GstElement* /*decoder*/, GstElement* source, Reader* self) {
  self->access_->configure(source);
}

void Reader::set_up_element(GstBin* /*pipeline*/, GstBin* /*parent*/, GstElement* element, Reader* self) {
  GstElementFactory* factory = gst_element_get_factory(element);
  if (factory == nullptr || self->options_.audio) return;
  constexpr GstElementFactoryListType kPictureDecoder = GST_ELEMENT_FACTORY_TYPE_DECODER |
                                                        GST_ELEMENT_FACTORY_TYPE_MEDIA_VIDEO |
                                                        GST_ELEMENT_FACTORY_TYPE_MEDIA_IMAGE;
  if (gst_element_factory_list_is_type(factory, kPictureDecoder) == FALSE) return;
  self->options_.set_up_decoder(element);
  if (const ObjectPtr<GstPad> pad{gst_element_get_static_pad(element, "sink")})
    gst_pad_add_probe(pad.get(), GST_PAD_PROBE_TYPE_BUFFER, on_packet, self, nullptr);
}

GstPadProbeReturn Reader::on_packet(GstPad* pad, GstPadProbeInfo* info, gpointer self) {
  GstBuffer* packet = gst_buffer_make_writable(GST_PAD_PROBE_INFO_BUFFER(info));
  info->data = packet;
  set_arrival(packet, gst_util_get_timestamp());
  const Reader& reader = *static_cast<Reader*>(self);
  reader.options_.packet(packet, CapsPtr(gst_pad_get_current_caps(pad)).get(),
                         reader.playback_->transformed());
  return GST_PAD_PROBE_OK;
}

/// The answer is a GstAutoplugSelectResult, which has no header. A stream that is not wanted is left
/// undecoded.
int Reader::choose_decoder(GstElement* /*decoder*/, GstPad* /*pad*/, GstCaps* /*caps*/,
                           GstElementFactory* factory, Reader* self) {
  constexpr int kTry = 0;
  constexpr int kExpose = 1;
  const GstElementFactoryListType other =
      self->options_.audio ? GST_ELEMENT_FACTORY_TYPE_MEDIA_VIDEO : GST_ELEMENT_FACTORY_TYPE_MEDIA_AUDIO;
  return gst_element_factory_list_is_type(factory, GST_ELEMENT_FACTORY_TYPE_DECODER | other) != FALSE
             ? kExpose
             : kTry;
}

void Reader::check_linked(GstElement* decoder, Reader* self) {
  if (gst_pad_is_linked(pad_of(self->sink_)) != FALSE) return;
  GST_ELEMENT_ERROR(
      decoder, STREAM, WRONG_TYPE,
      ("It has no %s that an installed decoder reads.", self->options_.audio ? "audio" : "video"), (nullptr));
}

void Reader::link(GstElement* /*decoder*/, GstPad* pad, Reader* self) {
  gst_pad_link(pad, pad_of(self->sink_));
}

void Reader::on_message(GstMessage* message) {
  if (message->type != GST_MESSAGE_ERROR) return;
  const bool broke_off = playback_->note_error(message);
  const std::scoped_lock lock(mutex_);
  failed_ = failed_ || !broke_off;
  if (!error_)
    error_.emplace((broke_off ? "The download broke off. " : "") +
                       access_->address.without_secrets(text_of_error(message)),
                   cause_of(message));
  options_.wake();
}

SamplePtr Reader::next() const { return SamplePtr(gst_app_sink_try_pull_sample(sink_, 0)); }

bool Reader::has_ended() const { return gst_app_sink_is_eos(sink_) != FALSE; }

bool Reader::has_failed() const {
  const std::scoped_lock lock(mutex_);
  return failed_;
}

std::optional<Error> Reader::error() const {
  const std::scoped_lock lock(mutex_);
  return error_;
}

}  // namespace sluice::gst
