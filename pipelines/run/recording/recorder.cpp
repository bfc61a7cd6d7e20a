#include "pipelines/run/recording/recorder.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/base/error.hpp"
#include "core/media/records/record.hpp"
#include "pipelines/run/recording/names.hpp"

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
constexpr int kWidestSnapshot = 16'384;

Time duration_of(double seconds) { return static_cast<Time>(seconds * GST_SECOND); }

}  // namespace

Recorder::Recorder(const std::string& camera, Archive& archive, bool altered)
    : camera_(camera), archive_(&archive), source_(camera, altered), sound_source_(camera) {}

void Recorder::configure(const Recording& settings) {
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

void Recorder::expect_second_stream() {
  has_second_stream_ = has_packets_ = true;
  const std::scoped_lock lock(source_mutex_);
  source_.join_late();
}

void Recorder::add_sound(GstSample* packet) {
  const std::scoped_lock source_lock(sound_mutex_);
  std::vector<SoundPacket> sounds = sound_source_.add(packet);
  const std::scoped_lock lock(mutex_);
  for (SoundPacket& sound : sounds) {
    if (!sounds_.empty() && sound.clock <= sounds_.back().clock) continue;
    sound_bytes_ += gst_buffer_get_size(sound.data.get());
    sounds_.push_back(std::move(sound));
  }
  const auto is_spare = [&](const SoundPacket& sound) {
    return sound_bytes_ > kMaxSoundBytes ||
           sound.clock <
               (groups_.empty() ? sounds_.back().clock - kLongDelay : groups_.front().packets.front().clock);
  };
  for (; !sounds_.empty() && is_spare(sounds_.front()); sounds_.pop_front())
    sound_bytes_ -= gst_buffer_get_size(sounds_.front().data.get());
}

void Recorder::add_packet(GstSample* packet, bool live, Stream stream) {
  has_packets_ = true;
  if (!makes_clips_ || source_.is_encoding()) return;
  live_ = live;
  const std::scoped_lock lock(source_mutex_);
  if (makes_clips_) store(source_.add_packet(packet, live, static_cast<unsigned>(stream)));
}

void Recorder::add_frame(const Picture& picture, GstClockTime arrival, bool live) {
  const std::scoped_lock source_lock(source_mutex_);
  if (!makes_clips_) return;
  live_ = live;
  store(source_.add_frame(picture, arrival, live, has_packets_));
  const std::scoped_lock lock(mutex_);
  source_error_ = source_.error();
  frame_before_ = std::exchange(last_frame_, time_of(arrival));
}

void Recorder::store(ClipSource::Packets packets) {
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

void Recorder::keep(Packet packet) {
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

  if (promise_ && from_ == kNever) {
    from_ = group.start();
    until_ =
        from_ + std::max(GST_CLOCK_DIFF(group.packets.front().arrival, promise_->until), Time{GST_SECOND});
  }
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

void Recorder::forget_old_groups() {
  const size_t most_bytes = kMaxGroupBytes + static_cast<size_t>(settings_.before * kBytesPerSecond);
  while (groups_.size() > 1) {
    // A second stream goes on while there are no frames.
    const Time present =
        has_second_stream_ ? std::max(frame_before_, groups_.back().end() - kUsualDelay) : frame_before_;
    const Time spare = present - duration_of(settings_.before) - groups_[1].start();
    if (bytes_ <= most_bytes && spare < (bytes_ <= kSpareBytes ? kLongDelay : kUsualDelay)) return;
    bytes_ -= groups_.front().bytes;
    groups_.pop_front();
  }
}

/// A frame carries the arrival of its packet, which gives its place on the timeline. Sound is placed by the
/// video that came at the same moment.
Time Recorder::time_of(GstClockTime arrival) const {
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
size_t Recorder::group_at(Time time) const {
  size_t index = groups_.size() - 1;
  while (index > 0 && groups_[index].start() > time) --index;
  return index;
}

bool Recorder::records(const std::string& type) const {
  return settings_.events.empty() || std::ranges::count(settings_.events, type) > 0;
}

bool Recorder::takes_snapshots_of(const std::string& type) {
  const std::scoped_lock lock(mutex_);
  return settings_.snapshots && records(type);
}

std::string Recorder::save_snapshot(const std::string& type, const std::string& utc, const Picture& picture) {
  const std::scoped_lock lock(mutex_);
  return save(type, utc, picture);
}

std::string Recorder::save(const std::string& type, const std::string& utc, const Picture& picture) {
  std::string path = next_path(utc, type, "jpg");
  archive_->save(
      path, gst_buffer_get_size(picture.frame.get()),
      [kept = std::make_shared<Picture>(on_host(picture))] { return to_jpeg(*kept, kWidestSnapshot); });
  return path;
}

Recorder::Paths Recorder::record(const Event& event, const std::shared_ptr<const Picture>& picture) {
  const std::scoped_lock lock(mutex_);
  if (!records(event.type)) return {};
  Paths paths;
  if (settings_.snapshots && picture) {
    if (last_picture_.lock() != picture) {
      last_picture_ = picture;
      last_snapshot_ = save(event.type, event.utc, *picture);
    }
    paths.snapshot = last_snapshot_;
  }
  if (!settings_.clips) return paths;
  if (!groups_.empty() && source_error_.empty()) {
    record_clip(event, paths);
  } else if (has_second_stream_ && source_error_.empty()) {
    paths.clip = promise_clip(event);
  } else if (picture) {
    archive_->abandon(*Archive::create(next_path(event.utc, event.type, "mp4")),
                      source_error_.empty() ? "no key frame has come" : source_error_);
  }
  return paths;
}

std::string Recorder::promise_clip(const Event& event) {
  if (!promise_) promise_ = {next_path(event.utc, event.type, "mp4")};
  promise_->until = event.arrival + duration_of(event.length + settings_.after);
  type_ = event.type;
  return promise_->path;
}

void Recorder::record_clip(const Event& event, Paths& paths) {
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
  if (first == groups_.size()) return;
  const Group& showing = groups_[std::max(first, group_at(moment))];
  paths.clip = showing.clip;
  paths.offset = static_cast<double>(std::max<Time>(moment - showing.clip_start, 0)) / GST_SECOND;
}

/// Adds a group's packets from `first` on to the open file, or else the whole group to a new one. That is
/// named after `utc`, or after the present if `utc` is empty.
void Recorder::write(Group& group, size_t first, const std::string& utc) {
  const Packet& key = group.packets.front();
  if (clip_ && first == 0 &&
      (clip_->series() != key.series || key.time > clip_->start() + kLongestFile ||
       clip_->bytes() > archive_->file_limit()))
    clip_.reset();
  if (!clip_) {
    const std::optional<Promise> promise = std::exchange(promise_, std::nullopt);
    clip_.emplace(
        *archive_,
        promise ? promise->path
                : next_path(utc.empty() ? utc_text(std::chrono::system_clock::now()) : utc, type_, "mp4"),
        key);
    first = 0;
  }
  for (size_t index = first; index < group.packets.size() && group.packets[index].needed <= until_; ++index) {
    clip_->add(group.packets[index]);
    clip_->catch_up(sounds_);
  }
  group.clip = clip_->path();
  group.clip_start = clip_->start();
}

std::string Recorder::next_path(const std::string& utc, const std::string& type, const char* ending) {
  return fmt::format("{}/{}-{}-{}.{}", file_name(camera_), compact_time(utc), ++serial_, file_name(type),
                     ending);
}

void Recorder::close_if_idle() {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() - last_packet_ > std::chrono::seconds(1)) clip_.reset();
}

void Recorder::finish() {
  const std::scoped_lock source_lock(source_mutex_, sound_mutex_);
  store(source_.finish());
  if (has_second_stream_) source_.join_late();
  sound_source_.reset();
  const std::scoped_lock lock(mutex_);
  if (const auto broken = std::exchange(promise_, std::nullopt))
    archive_->abandon(*Archive::create(broken->path), "no key frame has come");
  sounds_.clear();
  sound_bytes_ = 0;
  clip_.reset();
  groups_.clear();
  bytes_ = 0;
  from_ = kNever;
  until_ = -1;
}

}  // namespace sluice::run
