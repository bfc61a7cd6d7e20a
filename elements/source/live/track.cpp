#include "elements/source/live/track.hpp"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "elements/source/arrival.hpp"
#include "elements/source/plumbing.hpp"

namespace sluice::gst {
namespace {

using Verdict = KeyFrameGate::Verdict;

constexpr size_t kMostFrames = 8;
constexpr size_t kMostAudioBuffers = 64;
/// Only a decoder that hangs lets this many bytes of packets gather.
constexpr size_t kLargestBacklog = 256 << 20;

/// A packet's Verdict reaches its frame as a GstReferenceTimestampMeta, which decoders copy.
CapsPtr verdict_reference() {
  static GstStaticCaps caps = GST_STATIC_CAPS("timestamp/x-sluice-verdict");
  return CapsPtr(gst_static_caps_get(&caps));
}

bool is_raw(const Packet& packet) { return media_type(packet.caps.get()).ends_with("/x-raw"); }

/// No other picture depends on it.
bool stands_alone(const Packet& packet) {
  return media_type(packet.caps.get()).starts_with("image/") || is_raw(packet);
}

bool is_frame(const Track::Output& output) { return std::holds_alternative<Track::Frame>(output); }

std::chrono::nanoseconds until(Nanoseconds time) { return std::chrono::nanoseconds(time - steady_now()); }

}  // namespace

Track::Track(Media media, SourceSettings settings, SourceCounts& counts, HardwareDecoding& hardware,
             Hooks hooks)
    : media_(media),
      settings_(std::move(settings)),
      counts_(&counts),
      hardware_(&hardware),
      hooks_(std::move(hooks)),
      receiving_(std::make_shared<Connection>(0, nanoseconds(settings_.timeout))),
      rate_limit_(media == Media::video ? settings_.max_rate : 0),
      thread_([this] { run(); }) {}

Track::~Track() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
  }
  thread_.join();
}

void Track::receive(Packet packet, Media media) {
  const Lock lock(mutex_);
  if (input_bytes_ > kLargestBacklog) {
    counts_->shed += std::erase_if(inputs_, [](const Input& input) { return input.packet.data != nullptr; });
    input_bytes_ = 0;
    lost_packets_ = true;
  }
  const bool own = media == media_;
  if (own && std::exchange(lost_packets_, false)) packet.after_loss = true;
  CameraClock& clock = own ? receiving_->clock : receiving_->sound_clock;
  last_arrival_ = std::max(steady_now(), last_arrival_ + 1);  // it identifies the packet
  GstBuffer* data = packet.data.get();
  data->pts = clock.stamp(data->pts, last_arrival_);
  data->dts = GST_CLOCK_TIME_NONE;
  set_arrival(data, last_arrival_);
  input_bytes_ += gst_buffer_get_size(data);
  inputs_.push_back({.connection = receiving_,
                     .packet = std::move(packet),
                     .arrival = last_arrival_,
                     .captured = clock.captured(static_cast<Nanoseconds>(data->pts)),
                     .is_sound_of_video = !own});
  changed_.notify_all();
}

void Track::end_connection(std::optional<Failure> failure) {
  const Lock lock(mutex_);
  inputs_.push_back({.connection = receiving_, .packet = {}, .failure = std::move(failure)});
  receiving_ = std::make_shared<Connection>(receiving_->number + 1, nanoseconds(settings_.timeout));
  failure_.reset();
  changed_.notify_all();
}

std::optional<std::string> Track::take_failure() {
  const Lock lock(mutex_);
  return std::exchange(failure_, std::nullopt);
}

void Track::run() {
  pthread_setname_np(pthread_self(), "sluice-decoder");
  while (true) {
    Lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || !inputs_.empty(); });
    if (stopping_) break;
    Input input = std::move(inputs_.front());
    inputs_.pop_front();
    if (input.packet.data) input_bytes_ -= gst_buffer_get_size(input.packet.data.get());
    lock.unlock();
    try {
      input.packet.data ? process(input) : finish(input);
    } catch (const std::exception& error) {
      on_decoder_error(*input.connection, error.what(), false);
    }
  }
  decoder_.reset();
}

void Track::finish(Input& end) {
  if (decoder_) decoder_->drain();
  decoder_.reset();
  const Lock lock(mutex_);
  shedding_ = false;
  if (!end.failure) return;
  // While the pipeline is paused nobody reads these. The first says why the outage began.
  const auto is_failure = [](const Output& output) { return std::holds_alternative<Failure>(output); };
  if (std::ranges::count_if(outputs_, is_failure) > 1)
    outputs_.erase(std::ranges::find_if(outputs_.rbegin(), outputs_.rend(), is_failure).base() - 1);
  outputs_.emplace_back(std::move(*end.failure));
  changed_.notify_all();
}

void Track::process(Input& input) {
  Connection& connection = *input.connection;
  Packet& packet = input.packet;
  if (connection.failed) return;
  const PacketOrigin origin{connection.number, input.captured, transforms_};
  if (input.is_sound_of_video) return hooks_.sound(packet, origin);
  const bool unwanted = media_ == Media::video && !is_raw(packet) && hooks_.packet(packet, origin);
  if (!settings_.decode) return note_undecoded(connection);
  const auto [verdict, new_decoder] = admit(input, unwanted);
  if (verdict == Verdict::drop) return;
  if (new_decoder) decoder_.reset();
  if (!decoder_) {
    // A trial goes by the grey that software puts where a picture is missing.
    decoder_ = std::make_unique<Decoder>(Decoder::Options{
        media_, *hardware_, !connection.needs_software && verdict != Verdict::trial, hooks_.set_up_decoder,
        [this](BufferPtr data, CapsPtr caps) { on_frame(std::move(data), std::move(caps)); }});
  }
  if (verdict != Verdict::show) {
    packet.data = writable(std::move(packet.data));
    gst_buffer_add_reference_timestamp_meta(packet.data.get(), verdict_reference().get(),
                                            static_cast<GstClockTime>(verdict), GST_CLOCK_TIME_NONE);
  }
  const std::optional<std::string> error = decoder_->decode(packet);
  transforms_ = decoder_->transforms();
  if (decoder_->has_given_frames() && hardware_->is_in_use()) hardware_->note_success();
  if (error) on_decoder_error(connection, *error, verdict != Verdict::show);
}

void Track::note_undecoded(Connection& connection) {
  ++progress_;
  const Lock lock(mutex_);
  if (std::exchange(connection.gave_frames, true)) return;
  outputs_.emplace_back(Arrival{});
  changed_.notify_all();
}

KeyFrameGate::Decision Track::admit(const Input& input, bool unwanted) {
  const Packet& packet = input.packet;
  const auto time = static_cast<Nanoseconds>(packet.data->pts);
  const PictureType type = picture_type(packet.data.get(), packet.caps.get());
  const Lock lock(mutex_);
  Connection& connection = *input.connection;
  KeyFrameGate::Decision decision{Verdict::show};
  if (media_ == Media::video) {
    const Nanoseconds now = steady_now();
    const Nanoseconds allowed = nanoseconds(settings_.max_lag + settings_.latency / 1000.0);
    const bool shed =
        unwanted || now - connection.clock.captured(time) > allowed + connection.clock.grace(now);
    if (shed || packet.after_loss || packet.damaged) {
      connection.gate.interrupt();
      hole_ = true;
    }
    decision =
        shed || packet.damaged ? KeyFrameGate::Decision{Verdict::drop} : connection.gate.admit(type, time);
    shedding_ = shed || (shedding_ && decision.verdict != Verdict::show);
    if (shedding_) ++counts_->shed;
    if (decision.verdict == Verdict::drop)
      GST_CAT_DEBUG(source_category(), "stream \"%s\": dropping a packet: %s", settings_.stream.c_str(),
                    shed ? "late" : "no whole picture to build on");
    if (shed) ++progress_;
    limit_frames_ = !stands_alone(packet);
    if (decision.verdict == Verdict::show && !limit_frames_ && !packet.polled && !rate_limit_.keeps(time))
      decision.verdict = Verdict::drop;
    if (skipper_.skips(packet.data.get(), packet.caps.get(), rate_limit_) &&
        decision.verdict == Verdict::show)
      decision.verdict = Verdict::drop;
  }
  decoding_ = input.connection;
  decoding_time_ = time;
  decoding_arrival_ = input.arrival;
  return decision;
}

/// One bad picture is not an outage: a new decoder starts at the next key frame.
void Track::on_decoder_error(Connection& connection, const std::string& error, bool on_trial) {
  const bool falls_back = decoder_ && hardware_->is_in_use() && !decoder_->has_given_frames();
  decoder_.reset();
  if (falls_back) hardware_->report_fallback(error);
  connection.needs_software |= falls_back;
  {
    const Lock lock(mutex_);
    connection.gate.interrupt();
    hole_ = true;
    if (connection.gave_frames || on_trial || falls_back) return;
    connection.failed = true;
    if (&connection == receiving_.get()) failure_ = error;
  }
  hooks_.failed();
}

bool Track::is_shown(GstBuffer* frame, const GstCaps* caps) {
  GstReferenceTimestampMeta* meta = gst_buffer_get_reference_timestamp_meta(frame, verdict_reference().get());
  if (meta == nullptr) return true;
  if (static_cast<Verdict>(meta->timestamp) != Verdict::trial) return false;
  gst_buffer_remove_meta(frame, &meta->parent);
  const double grey = grey_share(frame, caps);
  const Lock lock(mutex_);
  return decoding_->gate.passes_trial(grey);
}

void Track::on_frame(BufferPtr data, CapsPtr caps) {
  const bool shown = is_shown(data.get(), caps.get());
  Lock lock(mutex_);
  Connection& connection = *decoding_;
  CameraClock& clock = connection.clock;
  const Nanoseconds now = steady_now();
  // The time that a decoder takes to start is no sign of overload.
  if (!connection.gave_frames) clock.excuse(now - clock.captured(decoding_time_), now);
  if (!shown) return;
  connection.gave_frames = true;
  ++counts_->decoded;
  ++progress_;
  const Nanoseconds time =
      GST_BUFFER_PTS_IS_VALID(data.get()) ? static_cast<Nanoseconds>(data->pts) : decoding_time_;
  if (limit_frames_ && !rate_limit_.keeps(time)) return;
  if (arrival_meta(data.get()) == nullptr) set_arrival(data.get(), decoding_arrival_);

  const bool video = media_ == Media::video;
  while (!stopping_ && outputs_.size() >= (video ? kMostFrames : kMostAudioBuffers)) {
    const auto oldest = std::ranges::find_if(outputs_, is_frame);
    if (oldest == outputs_.end()) break;
    const Nanoseconds stale = std::get<Frame>(*oldest).stale;
    if (steady_now() < stale) {
      changed_.wait_for(lock, until(stale));
    } else {
      drop_stale_frame();
    }
  }
  outputs_.emplace_back(Frame{.data = std::move(data),
                              .caps = std::move(caps),
                              .connection = connection.number,
                              .time = time,
                              .captured = clock.captured(time),
                              .complete = decoding_arrival_,
                              .decoded = now,
                              .stale = clock.captured(decoding_time_) + clock.grace(now) + max_frame_age(),
                              .after_hole = std::exchange(hole_, false)});
  changed_.notify_all();
}

/// How late a frame may be before it gives way to a newer one. Sound with a hole is worse than late sound.
Nanoseconds Track::max_frame_age() const {
  return nanoseconds(settings_.max_lag * (media_ == Media::video ? 0.5 : 2));
}

void Track::excuse(Nanoseconds lateness) {
  const Lock lock(mutex_);
  if (decoding_) decoding_->clock.excuse(lateness, steady_now());
  for (Output& output : outputs_) {
    if (auto* frame = std::get_if<Frame>(&output))
      frame->stale = std::max(frame->stale, frame->captured + lateness + max_frame_age());
  }
}

/// Drops the oldest frame, of which there must be one.
void Track::drop_stale_frame() {
  GST_CAT_DEBUG(source_category(), "stream \"%s\": dropping a frame that waited too long",
                settings_.stream.c_str());
  const auto after = outputs_.erase(std::ranges::find_if(outputs_, is_frame));
  const auto next = std::find_if(after, outputs_.end(), is_frame);
  (next != outputs_.end() ? std::get<Frame>(*next).after_hole : hole_) = true;
}

Track::Output Track::take(Nanoseconds deadline) {
  Lock lock(mutex_);
  changed_.wait_for(lock, until(deadline), [&] { return flushing_ || !outputs_.empty(); });
  if (flushing_ || outputs_.empty()) return {};
  while (outputs_.size() > 1 && is_frame(outputs_[0]) && is_frame(outputs_[1]) &&
         std::get<Frame>(outputs_[0]).stale <= steady_now())
    drop_stale_frame();
  Output output = std::move(outputs_.front());
  outputs_.pop_front();
  changed_.notify_all();
  return output;
}

void Track::set_flushing(bool flushing) {
  const Lock lock(mutex_);
  flushing_ = flushing;
  changed_.notify_all();
}

bool Track::is_flushing() const {
  const Lock lock(mutex_);
  return flushing_;
}

}  // namespace sluice::gst
