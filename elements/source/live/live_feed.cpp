#include "elements/source/live/live_feed.hpp"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "elements/base/capture_time.hpp"
#include "elements/base/filler.hpp"
#include "elements/base/outage_event.hpp"
#include "elements/base/surroundings.hpp"
#include "elements/source/live/fixed_format.hpp"

namespace sluice::gst {
namespace {

/// Sinks wait for something from every source before any of them plays in step.
constexpr Nanoseconds kLongestSilentStart = 500 * GST_MSECOND;
/// Filler comes at the camera's own rate, since an encoder that looks ahead holds back a number of frames.
constexpr Nanoseconds kShortestFiller = 20 * GST_MSECOND;
constexpr Nanoseconds kUsualFiller = 40 * GST_MSECOND;
constexpr Nanoseconds kLongestFiller = 100 * GST_MSECOND;
/// How often a source without frames looks whether a muxer waits for it.
constexpr Nanoseconds kTick = 200 * GST_MSECOND;
/// The most that other sources are asked to keep for this one's sake.
constexpr Nanoseconds kLongestMuxerWait = 60 * GST_SECOND;
/// A frame that waits this long for the elements downstream is held up by them.
constexpr Nanoseconds kLongWait = 250 * GST_MSECOND;

/// Cameras that share a muxer are often alike.
std::pair<int, int> likely_size(const std::vector<MuxerRoute>& routes) {
  std::pair<int, int> largest;
  for (const MuxerRoute& route : routes) {
    for (const PadPtr& input : route.others) {
      const CapsPtr caps(gst_pad_get_current_caps(input.get()));
      std::pair<int, int> size;
      if (caps && gst_structure_get(gst_caps_get_structure(caps.get(), 0), "width", G_TYPE_INT, &size.first,
                                    "height", G_TYPE_INT, &size.second, nullptr) != FALSE)
        largest = std::max(largest, size);
    }
  }
  return largest.first > 0 ? largest : std::pair{640, 480};
}

}  // namespace

LiveFeed::LiveFeed(GstBaseSrc* source, const SourceSettings& settings, SourceCounts& counts)
    : Feed(source, settings, counts) {
  join(wants_audio() ? Media::audio : Media::video);
}

LiveFeed::~LiveFeed() { leave(); }

void LiveFeed::join(Media media) {
  Track::Hooks hooks{.packet =
                         [this](const Packet& packet, const PacketOrigin& origin) {
                           return announce_packet(packet.data.get(), packet.caps.get(), origin);
                         },
                     .sound =
                         [this](const Packet& packet, const PacketOrigin& origin) {
                           announce_sound(packet.data.get(), packet.caps.get(), origin);
                         },
                     .takes_sound = [this] { return is_sound_awaited(); },
                     .set_up_decoder = [this](GstElement* decoder) { set_threads(decoder); },
                     .failed = [this] { session_->wake(); }};
  const std::scoped_lock lock(mutex_);
  track_ = std::make_unique<Track>(media, settings_, *counts_, hardware_, std::move(hooks));
  track_->set_flushing(flushing_);
  session_ = Session::join(top_of(GST_ELEMENT(source_)).get(), *track_);
}

void LiveFeed::leave() {
  const std::scoped_lock lock(mutex_);
  if (session_) session_->leave(*track_);
  track_.reset();
  session_.reset();
}

void LiveFeed::set_flushing(bool flushing) {
  const std::scoped_lock lock(mutex_);
  flushing_ = flushing;
  if (track_) track_->set_flushing(flushing);
}

bool LiveFeed::request_end() {
  ending_ = true;
  set_flushing(true);
  return true;
}

void LiveFeed::observe(GstEvent* event) {
  const std::optional<Nanoseconds> wait = muxer_wait_in(event);
  const std::scoped_lock lock(mutex_);
  if (wait && track_) track_->excuse(*wait);
}

GstFlowReturn LiveFeed::next(GstBuffer*& buffer) {
  if (!started_) {
    started_ = steady_now();
    base_time_ = gst_element_get_base_time(GST_ELEMENT(source_));
    clock_.skip_to(running_time());
    // A program may link the source after it has started.
    if (const Media media = wants_audio() ? Media::audio : Media::video; media != track_->media()) {
      leave();
      join(media);
    }
    session_->start();
  }
  while (!ending_.exchange(false)) {
    Nanoseconds wait = kTick;
    if (caps() == nullptr) wait = std::max(*started_ + kLongestSilentStart - steady_now(), kTick);
    if (filling_) wait = std::min(clock_.next() + filler_delay().value_or(0) - running_time(), kTick);
    Track::Output output = track_->take(steady_now() + wait);
    if (const auto* failure = std::get_if<Failure>(&output)) go_down(*failure);
    if (std::holds_alternative<Track::Arrival>(output)) come_up("Packets are arriving.");
    // During a pause the clock runs on, and the running time that follows from it is wrong.
    if (const GstFlowReturn flow = gst_base_src_wait_playing(source_); flow != GST_FLOW_OK) return flow;
    note_resumption();
    if (auto* frame = std::get_if<Track::Frame>(&output)) {
      if (frame->complete >= resumed_) return deliver(*frame, buffer);
      GST_DEBUG_OBJECT(source_, "skipping a frame that came during a pause");
      skipped_ = true;
      continue;
    }
    if (track_->is_flushing()) return ending_.exchange(false) ? GST_FLOW_EOS : GST_FLOW_FLUSHING;
    // A gap lets the sinks preroll. An encoder would keep it until its first frame, and a muxer then take it
    // for a step back in time.
    if (caps() == nullptr && guess_caps({}) && !feeds_only_muxers(source_->srcpad))
      push_event(EventPtr(gst_event_new_gap(running_time(), 0)));
    BufferPtr blank = serve_muxers();
    filling_ = blank != nullptr;
    if (filling_) {
      filled_ = true;
      buffer = blank.release();
      return GST_FLOW_OK;
    }
  }
  return GST_FLOW_EOS;
}

/// What came during a pause has no place in the running time, which stood still.
void LiveFeed::note_resumption() {
  const GstClockTime base_time = gst_element_get_base_time(GST_ELEMENT(source_));
  if (std::exchange(base_time_, base_time) != base_time) resumed_ = steady_now();
}

void LiveFeed::go_down(const Failure& failure) {
  const bool refused = failure.kind == Failure::Kind::login_refused;
  const bool told = std::exchange(refused_, refused_ || refused);
  if (std::exchange(down_, true)) {
    // Waiting will not end this outage, whatever its first message said.
    if (refused && !told) report("refused", failure.reason, Cause::not_allowed);
    return;
  }
  // Each connection has new threads, and the allocator would keep what they freed in arenas of their own.
  malloc_trim(0);
  ++counts_->outages;
  report("down", failure.reason, refused ? Cause::not_allowed : Cause::cannot_read);
  if (connection_) push_event(outage_event());
}

void LiveFeed::come_up(const char* news) {
  refused_ = false;
  if (std::exchange(down_, false)) report("up", news, std::nullopt);
}

Nanoseconds LiveFeed::running_time() const {
  const GstClockTime now = gst_element_get_current_running_time(GST_ELEMENT(source_));
  return GST_CLOCK_TIME_IS_VALID(now) ? static_cast<Nanoseconds>(now) : 0;
}

/// Gaps and filler must follow caps, so those are a guess until the first frame.
bool LiveFeed::guess_caps(const std::vector<MuxerRoute>& routes) {
  CapsPtr accepted = accepted_caps();
  if (gst_caps_is_empty(accepted.get()) != FALSE) return false;
  accepted.reset(gst_caps_make_writable(gst_caps_truncate(accepted.release())));
  GstStructure* guess = gst_caps_get_structure(accepted.get(), 0);
  const bool audio = track_->media() == Media::audio;
  if (gst_structure_has_field(guess, "format") != FALSE)
    gst_structure_fixate_field_string(guess, "format", audio ? "S16LE" : "I420");
  const auto [width, height] = likely_size(routes);
  for (const auto& [field, value] : {std::pair{"width", width}, {"height", height}, {"rate", 16000}}) {
    if (gst_structure_has_field(guess, field) != FALSE)
      gst_structure_fixate_field_nearest_int(guess, field, value);
  }
  accepted.reset(gst_caps_fixate(accepted.release()));
  return set_caps(accepted.get());
}

/// How far filler stays behind the present. Unset if there is to be none.
///
/// A silence may be a stall of the network. The delay leaves room for the last frames that it held back.
std::optional<Nanoseconds> LiveFeed::filler_delay() const {
  const bool heard = session_->hears(track_->media());
  // A file keeps the format with which it began, so guessed caps are a last resort.
  if (down_) return !connection_ && heard ? std::nullopt : std::optional<Nanoseconds>(0);
  const std::optional<Nanoseconds> silence_limit = cadence_.silence_limit();
  // Data without frames is most often a wait for a key frame.
  return silence_limit && heard ? std::max(*silence_limit, nanoseconds(settings_.timeout)) : silence_limit;
}

/// Called when there is no frame. If a muxer has other streams that wait for this one, it tells their sources
/// to keep their frames, and gives filler if it is time for that.
BufferPtr LiveFeed::serve_muxers() {
  std::vector<MuxerRoute> routes = muxer_routes(source_->srcpad);
  std::erase_if(routes, [](const MuxerRoute& route) { return route.others.empty(); });
  if (routes.empty() || caps() == nullptr) {
    muxer_since_.reset();
    return nullptr;
  }
  const Nanoseconds now = running_time();
  if (!muxer_since_) muxer_since_ = now;
  // An encoder and a parser may each hold a frame back, and the next news comes a tick later.
  const Nanoseconds behind = now - clock_.next() + 2 * cadence_.step().value_or(0) + kTick;
  for (const MuxerRoute& route : routes) announce_muxer_wait(route, std::min(behind, kLongestMuxerWait));

  const std::optional<Nanoseconds> delay = filler_delay();
  if (!delay || now - *delay < clock_.next()) return nullptr;
  if (!connection_ && !filled_ && (now < *muxer_since_ + kLongestSilentStart || !guess_caps(routes)))
    return nullptr;
  const Nanoseconds length =
      std::clamp(cadence_.step().value_or(kUsualFiller), kShortestFiller, kLongestFiller);
  // Without a hole, unless it has fallen behind.
  const Nanoseconds start = now - *delay - clock_.next() > 2 * kTick ? now - *delay : clock_.next();
  clock_.skip_to(start + length);
  return filler_buffer(caps(), start, length);
}

bool LiveFeed::change_caps(GstCaps* given) {
  if ((connection_ || filled_) && gst_caps_is_equal(given, caps()) == FALSE) {
    for (const MuxerRoute& route : muxer_routes(source_->srcpad)) {
      if (route.fixed_format && route.last_raw) fix_format(route.last_raw.get());
    }
  }
  return set_caps(given);
}

GstFlowReturn LiveFeed::deliver(Track::Frame& frame, GstBuffer*& buffer) {
  if (!change_caps(frame.caps.get())) return GST_FLOW_NOT_NEGOTIATED;
  const bool fresh = std::exchange(connection_, frame.connection) != frame.connection;
  if (fresh) cadence_ = {};
  cadence_.add(frame.time, frame.complete);
  filling_ = false;
  if (std::exchange(skipped_, false)) frame.after_hole = true;
  const bool sparse = settings_.max_rate > 0 && settings_.max_rate < 1 && track_->media() == Media::video;
  if (!fresh && (frame.after_hole || sparse)) push_event(shed_event());

  buffer = frame.data.release();
  const Nanoseconds now = steady_now();
  const Nanoseconds to_running_time = running_time() - now;
  // The running time stands still while the pipeline is paused.
  const bool resumed =
      std::abs(to_running_time - std::exchange(to_running_time_, to_running_time)) > kLongWait;
  if (fresh || resumed) clock_.restart();
  buffer->pts = clock_.stamp({.time = frame.time,
                              .captured = frame.captured + to_running_time,
                              .complete = frame.complete + to_running_time,
                              .held_up = now - frame.decoded > kLongWait});
  buffer->dts = GST_CLOCK_TIME_NONE;
  if (fresh || (frame.after_hole && track_->media() == Media::audio))
    GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);
  last_captured_ = std::max(frame.captured, last_captured_ + Nanoseconds{GST_MSECOND});
  set_capture_time(buffer, UtcTime::clock::now() - std::chrono::nanoseconds(steady_now() - last_captured_));
  come_up("Frames are arriving.");
  ++counts_->frames;
  return GST_FLOW_OK;
}

}  // namespace sluice::gst
