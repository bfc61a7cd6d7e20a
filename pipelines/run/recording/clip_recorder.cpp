#include "pipelines/run/recording/clip_recorder.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/media/records/record.hpp"

namespace sluice::run {
namespace {

/// Nearly every event is reported within this of when it happened, so that much more than `before` is kept.
constexpr Time kUsualDelay = 5 * GST_SECOND;
/// Video is kept for later events too, as far as it fits in `kSpareBytes`.
constexpr Time kLongDelay = 35 * GST_SECOND;
constexpr size_t kSpareBytes = 8'000'000;
/// What is kept may take `kBytesPerSecond` for each second of `before`, and `kMaxGroupBytes` more.
constexpr double kBytesPerSecond = 1'000'000;
constexpr size_t kMaxGroupBytes = 32'000'000;
constexpr size_t kMaxSoundBytes = 4'000'000;

constexpr Time kLongestFile = 120 * GST_SECOND;
constexpr Time kPauseAfterFailure = 10 * GST_SECOND;
/// Two streams of a camera do not arrive in step, and one may have few frames.
constexpr Time kLongestMiss = GST_SECOND;

Time duration_of(double seconds) { return static_cast<Time>(seconds * GST_SECOND); }

}  // namespace

ClipRecorder::ClipRecorder(const std::string& camera, Archive& archive, ClipSource::Kind kind, Namer namer)
    : archive_(&archive),
      namer_(std::move(namer)),
      gets_frames_(kind != ClipSource::Kind::packets_only),
      source_(camera, kind) {}

void ClipRecorder::configure(const Recording& settings) {
  {
    const std::scoped_lock lock(mutex_);
    settings_ = settings;
  }
  if (settings.clips && !makes_clips_ && has_packets_) {
    const std::scoped_lock lock(source_mutex_);
    source_.join_late();
  }
  if (makes_clips_.exchange(settings.clips) && !settings.clips) finish();
}

void ClipRecorder::add_sound(const SoundPacket& packet) {
  const std::scoped_lock lock(mutex_);
  if (!sounds_.empty() && packet.clock <= sounds_.back().clock) return;
  sound_bytes_ += gst_buffer_get_size(packet.data.get());
  sounds_.push_back({gst::BufferPtr(gst_buffer_ref(packet.data.get())),
                     gst::CapsPtr(gst_caps_ref(packet.caps.get())), packet.clock});
  const auto is_spare = [&](const SoundPacket& sound) {
    return sound_bytes_ > kMaxSoundBytes ||
           sound.clock <
               (groups_.empty() ? sounds_.back().clock - kLongDelay : groups_.front().packets.front().clock);
  };
  for (; !sounds_.empty() && is_spare(sounds_.front()); sounds_.pop_front())
    sound_bytes_ -= gst_buffer_get_size(sounds_.front().data.get());
}

void ClipRecorder::add_packet(GstSample* packet, bool live) {
  has_packets_ = true;
  if (!makes_clips_ || source_.is_encoding()) return;
  live_ = live;
  const std::scoped_lock lock(source_mutex_);
  if (makes_clips_) store(source_.add_packet(packet, live));
}

void ClipRecorder::add_frame(const Picture& picture, GstClockTime arrival, bool live) {
  const std::scoped_lock source_lock(source_mutex_);
  if (!makes_clips_) return;
  live_ = live;
  store(source_.add_frame(picture, arrival, live, has_packets_));
  const std::scoped_lock lock(mutex_);
  source_error_ = source_.error();
  frame_before_ = std::exchange(last_frame_, time_of(arrival));
}

void ClipRecorder::store(ClipSource::Packets packets) {
  if (packets.empty()) return;
  const std::scoped_lock lock(mutex_);
  last_packet_ = Clock::now();
  for (Packet& packet : packets) keep(std::move(packet));
  if (clip_) clip_->flush();
  if (!groups_.empty() &&
      (groups_.back().bytes > kMaxGroupBytes ||
       groups_.back().end() > groups_.back().start() + kLongestFile) &&
      !source_.is_encoding()) {
    source_.start_encoding("its key frames are too far apart");
    bytes_ -= groups_.back().bytes;
    groups_.pop_back();
  }
  forget_old_groups();
}

void ClipRecorder::keep(Packet packet) {
  // The frames that are encoded first are those of the last packets, so these would be shown twice.
  if (!groups_.empty() && groups_.back().packets.front().encoded != packet.encoded) {
    groups_.clear();
    bytes_ = 0;
  }
  if (packet.is_key()) groups_.emplace_back();
  if (!packet.is_key() && (groups_.empty() || groups_.back().packets.front().series != packet.series)) return;
  Group& group = groups_.back();
  const size_t size = gst_buffer_get_size(packet.data.get());
  group.bytes += size;
  bytes_ += size;
  group.packets.push_back(std::move(packet));

  if (clip_ && clip_->has_failed()) {
    clip_.reset();
    from_ = kNever;
    paused_until_ = group.end() + kPauseAfterFailure;
  }
  if (group.end() > until_) {
    clip_.reset();
  } else if (group.end() >= paused_until_) {
    write(group, group.packets.size() - 1, {});
  }
}

void ClipRecorder::forget_old_groups() {
  const size_t most_bytes = kMaxGroupBytes + static_cast<size_t>(settings_.before * kBytesPerSecond);
  while (groups_.size() > 1) {
    const Time present = gets_frames_ ? frame_before_ : groups_.back().end();
    const Time spare = present - duration_of(settings_.before) - groups_[1].start();
    if (bytes_ <= most_bytes && spare < (bytes_ <= kSpareBytes ? kLongDelay : kUsualDelay)) return;
    bytes_ -= groups_.front().bytes;
    groups_.pop_front();
  }
}

/// A frame carries the arrival of its packet, which gives its place on the timeline. Sound is placed by the
/// video that came at the same moment.
Time ClipRecorder::time_of(GstClockTime arrival) const {
  if (groups_.empty()) return last_frame_;
  for (const Group& group : std::views::reverse(groups_)) {
    for (const Packet& packet : std::views::reverse(group.packets)) {
      if (packet.arrival <= arrival)
        return packet.time + (live_ ? GST_CLOCK_DIFF(packet.arrival, arrival) : 0);
    }
  }
  return groups_.front().start();
}

/// The last group that starts no later than `time`, or else the first. There must be one.
size_t ClipRecorder::group_at(Time time) const {
  size_t index = groups_.size() - 1;
  while (index > 0 && groups_[index].start() > time) --index;
  return index;
}

std::string ClipRecorder::obstacle() {
  const std::scoped_lock lock(mutex_);
  return !source_error_.empty() || !groups_.empty() ? source_error_ : "no key frame has come";
}

bool ClipRecorder::has_seen(const Event& event) {
  const std::scoped_lock lock(mutex_);
  if (groups_.empty()) return false;
  const Time early =
      std::max<Time>(GST_CLOCK_DIFF(event.arrival, groups_.front().packets.front().arrival), 0);
  const Time happened = time_of(event.arrival) - early - duration_of(event.ago);
  const Group& nearest = groups_[group_at(happened)];
  return nearest.start() < happened + kLongestMiss && happened < nearest.end() + kLongestMiss;
}

ClipRecorder::Showing ClipRecorder::record(const Event& event) {
  const std::scoped_lock lock(mutex_);
  if (groups_.empty()) return {};
  // For an event from before the oldest video that is kept, that is the nearest there is.
  const Time happened = time_of(event.arrival) - duration_of(event.ago);
  const Time moment = std::max(happened, groups_.front().start());
  const Time start = moment - duration_of(settings_.before);
  const Time end = std::max(moment, happened + duration_of(event.length)) + duration_of(settings_.after);
  size_t first = group_at(start);
  if (groups_[first].end() + kUsualDelay < start) ++first;  // it is from before an outage

  const bool under_way = groups_.back().end() <= until_;
  const bool covered =
      (first == groups_.size() || groups_[first].start() >= from_) && (under_way || end <= until_);
  until_ = std::max(until_, end);
  if (!covered) {
    clip_.reset();
    type_ = event.type;
    from_ = first < groups_.size() ? groups_[first].start() : start;
    paused_until_ = 0;
    for (size_t index = first; index < groups_.size() && groups_[index].start() <= until_; ++index)
      write(groups_[index], 0, event.utc);
    if (groups_.back().end() > until_) clip_.reset();
    if (clip_) clip_->flush();
  }
  if (first == groups_.size()) return {};
  const Group& showing = groups_[std::max(first, group_at(moment))];
  return {showing.clip, static_cast<double>(std::max<Time>(moment - showing.clip_start, 0)) / GST_SECOND};
}

/// Adds a group's packets from `first` on to the open file, or else the whole group to a new one. That is
/// named after `utc`, or after the present if `utc` is empty.
void ClipRecorder::write(Group& group, size_t first, const std::string& utc) {
  const Packet& key = group.packets.front();
  if (clip_ && first == 0 &&
      (clip_->series() != key.series || key.time > clip_->start() + kLongestFile ||
       clip_->bytes() > archive_->file_limit()))
    clip_.reset();
  if (!clip_) {
    clip_.emplace(*archive_, namer_(utc.empty() ? utc_text(std::chrono::system_clock::now()) : utc, type_),
                  key, sounds_.empty() ? nullptr : sounds_.back().caps.get());
    first = 0;
  }
  for (size_t index = first; index < group.packets.size() && group.packets[index].needed <= until_; ++index) {
    clip_->add(group.packets[index]);
    clip_->catch_up(sounds_);
  }
  group.clip = clip_->path();
  group.clip_start = clip_->start();
}

void ClipRecorder::close_if_idle() {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() - last_packet_ > std::chrono::seconds(1)) clip_.reset();
}

void ClipRecorder::finish() {
  const std::scoped_lock source_lock(source_mutex_);
  store(source_.finish());
  const std::scoped_lock lock(mutex_);
  sounds_.clear();
  sound_bytes_ = 0;
  clip_.reset();
  groups_.clear();
  bytes_ = 0;
  from_ = kNever;
  until_ = -1;
}

}  // namespace sluice::run
