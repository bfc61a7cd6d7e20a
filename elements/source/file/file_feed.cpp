#include "elements/source/file/file_feed.hpp"

#include <unistd.h>

#include <utility>

#include "core/base/errno_cause.hpp"
#include "core/base/error.hpp"
#include "elements/base/outage_event.hpp"
#include "elements/source/arrival.hpp"
#include "elements/source/signal.hpp"

namespace sluice::gst {
namespace {

// An appsink keeps a reference to what it last gave, so that could be changed only as a copy. A copy shares
// the memory, which the decoder's pool then gives up and allocates anew. So the sink gets an empty buffer,
// which carries the real one.

GQuark cargo_key() { return g_quark_from_static_string("sluice-cargo"); }

GstPadProbeReturn load_carrier(GstPad* /*pad*/, GstPadProbeInfo* info) {
  GstBuffer* carrier = gst_buffer_new();
  gst_mini_object_set_qdata(GST_MINI_OBJECT(carrier), cargo_key(), std::exchange(info->data, carrier),
                            [](gpointer cargo) { gst_buffer_unref(static_cast<GstBuffer*>(cargo)); });
  return GST_PAD_PROBE_OK;
}

BufferPtr unload_carrier(GstSample* sample) {
  GstBuffer* given = gst_sample_get_buffer(sample);
  auto* cargo = static_cast<GstBuffer*>(gst_mini_object_steal_qdata(GST_MINI_OBJECT(given), cargo_key()));
  return writable(BufferPtr(cargo != nullptr ? cargo : gst_buffer_ref(given)));  // a list is not loaded
}

}  // namespace

std::string no_such_track(std::string_view kind) { return fmt::format("It has no {}.", kind); }

FileFeed::FileFeed(GstBaseSrc* source, const SourceSettings& settings, SourceCounts& counts)
    : Feed(source, settings, counts), rate_limit_(settings.max_rate) {
  const Address& address = access_.address;
  if (address.scheme != "file") return;
  const std::string path = take_string(g_filename_from_uri(address.uri.c_str(), nullptr, nullptr));
  const int number = access(path.c_str(), R_OK) == 0 ? 0 : errno;
  require(number == 0, cause_of_errno(number, Cause::cannot_read), "cannot read {}: {}", address.shown,
          g_strerror(number));
}

FileFeed::~FileFeed() { close(); }

void FileFeed::close() {
  if (sink_ == nullptr) return;
  gst_element_set_state(GST_ELEMENT(std::exchange(sink_, nullptr)), GST_STATE_NULL);
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
  pipeline_.reset();
}

bool FileFeed::fall_back() {
  if (!failed_ || !hardware_.is_in_use() || playback_->truncation()) return false;
  close();
  hardware_.report_fallback(error_.value().what());
  error_.reset();
  failed_ = false;
  abandoned_ = std::exchange(position_, {});
  open();
  return true;
}

bool FileFeed::is_new(const GstBuffer* frame) {
  ++position_.frames;
  position_.time = frame->pts;
  if (!abandoned_) return true;
  const bool has_times = GST_CLOCK_TIME_IS_VALID(frame->pts) && GST_CLOCK_TIME_IS_VALID(abandoned_->time);
  if (has_times ? frame->pts <= abandoned_->time : position_.frames <= abandoned_->frames) return false;
  // Times may start again further on, as in files that were joined.
  abandoned_->time = GST_CLOCK_TIME_NONE;
  abandoned_->frames = 0;
  return true;
}

void FileFeed::set_flushing(bool flushing) {
  const std::scoped_lock lock(mutex_);
  flushing_ = flushing;
  changed_.notify_all();
}

std::optional<gint64> FileFeed::duration() const {
  const gint64 known = duration_;
  return known > 0 ? std::optional(known) : std::nullopt;
}

void FileFeed::wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

bool FileFeed::is_within_rate(const GstBuffer* frame) {
  const std::scoped_lock lock(mutex_);
  return rate_limit_.keeps(frame->pts);
}

GstFlowReturn FileFeed::next(GstBuffer*& buffer) {
  constexpr double kYear = 365 * 24 * 3600;  // a slow disk must not cut a file short
  const auto timeout = std::chrono::round<Clock::duration>(
      std::chrono::duration<double>(access_.address.scheme == "file" ? kYear : settings_.timeout));
  Clock::time_point deadline = Clock::now() + timeout;
  if (sink_ == nullptr) open();
  while (true) {
    // First, or a last sample could slip in between.
    const bool over = gst_app_sink_is_eos(sink_) != FALSE || failed_;
    if (const SamplePtr sample{gst_app_sink_try_pull_sample(sink_, 0)}) {
      BufferPtr decoded = unload_carrier(sample.get());
      if (audio_ || (is_new(decoded.get()) && is_within_rate(decoded.get())))
        return deliver(sample.get(), std::move(decoded), buffer);
      deadline = Clock::now() + timeout;
      continue;
    }
    if (over && fall_back()) continue;
    if (over || Clock::now() >= deadline) return end(!over);
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, deadline, [&] { return flushing_ || std::exchange(woken_, false); });
    if (flushing_) return GST_FLOW_FLUSHING;
  }
}

void FileFeed::open() {
  audio_ = wants_audio();
  pipeline_ = adopt(gst_pipeline_new(nullptr));
  GstElement* bin = access_.add_decodebin(pipeline_.get());
  sink_ = GST_APP_SINK(add_element(pipeline_.get(), "appsink"));
  skip_decoders(bin, audio_ ? GST_ELEMENT_FACTORY_TYPE_MEDIA_VIDEO : GST_ELEMENT_FACTORY_TYPE_MEDIA_AUDIO);
  connect_signal(bin, "pad-added", [this](GstPad* pad) {
    // A demuxer may stop reading a track that leads nowhere.
    if (gst_pad_link(pad, GST_BASE_SINK_PAD(sink_)) != GST_PAD_LINK_OK && sound_track_ != nullptr)
      drop_buffers(pad);
  });
  sound_track_ = nullptr;
  const char* kind = audio_ ? "audio" : "video";
  const auto undecodable = std::make_shared<std::string>();
  connect_signal(bin, "unknown-type", [=](GstPad* /*pad*/, GstCaps* caps) {
    if (media_type(caps).starts_with(kind)) *undecodable = media_type(caps);
  });
  connect_signal(bin, "no-more-pads", [=, this] {
    if (gst_pad_is_linked(GST_BASE_SINK_PAD(sink_)) != FALSE) return;
    const std::string text = undecodable->empty()
                                 ? no_such_track(kind)
                                 : fmt::format("No installed decoder reads its {}.", *undecodable);
    GST_ELEMENT_ERROR(bin, STREAM, WRONG_TYPE, ("%s", text.c_str()), (nullptr));
  });

  const CapsPtr caps(gst_caps_new_empty_simple(audio_ ? "audio/x-raw" : "video/x-raw"));
  g_object_set(sink_, "caps", caps.get(), "sync", FALSE, "async", FALSE, "max-buffers", audio_ ? 64U : 2U,
               "enable-last-sample", FALSE, "wait-on-eos", FALSE, nullptr);
  GstAppSinkCallbacks callbacks{};
  callbacks.new_sample = [](GstAppSink* /*sink*/, gpointer self) {
    ++static_cast<FileFeed*>(self)->counts_->decoded;
    static_cast<FileFeed*>(self)->wake();
    return GST_FLOW_OK;
  };
  callbacks.eos = [](GstAppSink* /*sink*/, gpointer self) { static_cast<FileFeed*>(self)->wake(); };
  gst_app_sink_set_callbacks(sink_, &callbacks, this, nullptr);
  take_messages(pipeline_.get(), [this](GstMessage* message) {
    hardware_.share_contexts(message);
    if (message->type == GST_MESSAGE_ERROR) on_error(message);
  });
  // First, so that its probes have seen a packet before it is announced.
  playback_.emplace(pipeline_.get(), audio_ ? nullptr : sink_, access_.address.uri);
  if (!audio_) hardware_.attach(pipeline_.get(), bin, sink_, !abandoned_);
  add_pad_probe(GST_BASE_SINK_PAD(sink_), GST_PAD_PROBE_TYPE_BUFFER, load_carrier);
  connect_signal(pipeline_.get(), "deep-element-added", [this](GstBin* parent, GstElement* element) {
    if (!audio_ && is_of_type(element, GST_ELEMENT_FACTORY_TYPE_DEMUXER) && is_sound_awaited())
      connect_signal(element, "pad-added", [this](GstPad* pad) { watch_sound(pad); });
    if (audio_ || !is_of_type(element, GST_ELEMENT_FACTORY_TYPE_DECODER | kPictures)) return;
    set_threads(element);
    if (is_decodebin(parent)) watch_packets(element);
  });
  // A pipeline that has had an error never reaches PLAYING, and what was downloaded must still come out.
  gst_element_set_locked_state(GST_ELEMENT(sink_), TRUE);
  gst_element_set_state(GST_ELEMENT(sink_), GST_STATE_PLAYING);
  gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
}

/// Announces each packet on its way to a video decoder, and drops those that it can spare.
void FileFeed::watch_packets(GstElement* decoder) {
  const PadPtr sink(gst_element_get_static_pad(decoder, "sink"));
  if (!sink) return;
  add_pad_probe(sink.get(), GST_PAD_PROBE_TYPE_BUFFER, [this](GstPad* pad, GstPadProbeInfo* info) {
    GstBuffer* packet = writable_buffer(info);
    set_arrival(packet, gst_util_get_timestamp());
    const CapsPtr caps(gst_pad_get_current_caps(pad));
    if (++position_.packets > (abandoned_ ? abandoned_->packets : 0))
      announce_packet(
          packet, caps.get(),
          {.time = running_time_on(pad, packet->pts).value_or(0), .transformed = playback_->transformed()});
    const std::scoped_lock lock(mutex_);
    return skipper_.skips(packet, caps.get(), rate_limit_) ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
  });
}

/// Announces the first track of sound as it leaves the demuxer. Further on it has a thread of its own, which
/// the video could outrun.
void FileFeed::watch_sound(GstPad* demuxed) {
  GstPad* none = nullptr;
  if (!media_type(CapsPtr(gst_pad_query_caps(demuxed, nullptr)).get()).starts_with("audio/") ||
      !sound_track_.compare_exchange_strong(none, demuxed))
    return;
  add_pad_probe(demuxed, GST_PAD_PROBE_TYPE_BUFFER, [this](GstPad* pad, GstPadProbeInfo* info) {
    GstBuffer* packet = GST_PAD_PROBE_INFO_BUFFER(info);
    if (const std::optional<GstClockTimeDiff> time =
            running_time_on(pad, GST_BUFFER_PTS_IS_VALID(packet) ? packet->pts : packet->dts))
      announce_sound(packet, CapsPtr(gst_pad_get_current_caps(pad)).get(), {.time = *time});
    return GST_PAD_PROBE_OK;
  });
}

void FileFeed::on_error(GstMessage* message) {
  const bool broke_off = playback_->note_error(message);
  const std::string text = access_.address.without_secrets(text_of_error(message));
  std::unique_lock lock(mutex_);
  if (!error_) error_.emplace((broke_off ? "The download broke off. " : "") + text, cause_of(message));
  if (!broke_off) failed_ = true;
  lock.unlock();
  wake();
}

GstFlowReturn FileFeed::end(bool timed_out) {
  std::unique_lock lock(mutex_);
  std::optional<Error> error = error_;
  lock.unlock();
  if (timed_out && !error) error.emplace(fmt::format("Nothing came for {} s.", settings_.timeout));
  // What a demuxer makes of a cut file, if it says anything, does not name the cause.
  if (const std::optional<std::string> cut = playback_->truncation()) error.emplace(*cut);
  if (!error) return GST_FLOW_EOS;
  const Cause cause = error->cause() != Cause::unknown ? error->cause() : Cause::cannot_read;
  require(!fresh_, cause, "cannot play {}: {}", access_.address.shown, error->what());
  ++counts_->outages;
  final_error_.emplace(GST_ELEMENT(source_),
                       fmt::format("cannot play all of {}: {}", access_.address.shown, error->what()));
  if (final_error_->waits_for_others()) report("down", error->what(), cause);
  return GST_FLOW_EOS;
}

GstFlowReturn FileFeed::deliver(GstSample* sample, BufferPtr decoded, GstBuffer*& buffer) {
  if (!set_caps(gst_sample_get_caps(sample))) return GST_FLOW_NOT_NEGOTIATED;
  // Some demuxers know it only as they go on.
  if (Clock::now() >= duration_due_) {
    duration_due_ = Clock::now() + std::chrono::seconds(1);
    duration_ = playback_->duration(sink_).value_or(-1);
  }
  // Or a tracker would take the long steps for gaps in the video.
  if (!fresh_ && !audio_ && settings_.max_rate > 0 && settings_.max_rate < 1) push_event(shed_event());
  buffer = decoded.release();
  buffer->dts = GST_CLOCK_TIME_NONE;
  buffer->pts = gst_segment_to_running_time(gst_sample_get_segment(sample), GST_FORMAT_TIME, buffer->pts);
  if (arrival_meta(buffer) == nullptr) set_arrival(buffer, gst_util_get_timestamp());
  if (std::exchange(fresh_, false)) GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);
  ++counts_->frames;
  return GST_FLOW_OK;
}

}  // namespace sluice::gst
