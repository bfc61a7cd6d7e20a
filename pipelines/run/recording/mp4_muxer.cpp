#include "pipelines/run/recording/mp4_muxer.hpp"

#include <algorithm>
#include <cmath>

#include "elements/source/plumbing.hpp"

namespace sluice::run {
namespace {

/// About so much video is lost with the process.
constexpr GstClockTimeDiff kFragment = 500 * GST_MSECOND;
/// Of a frame that has no neighbour to tell.
constexpr GstClockTimeDiff kUsualDuration = 40 * GST_MSECOND;
/// Sound that comes this near to the end of the last follows it without a seam.
constexpr GstClockTimeDiff kSoundJitter = 100 * GST_MSECOND;
constexpr int64_t kAacFrame = 1024;

uint32_t as_duration(int64_t ticks) {
  return static_cast<uint32_t>(std::clamp<int64_t>(ticks, 1, INT32_MAX));
}

}  // namespace

int64_t Mp4Muxer::Stream::ticks(GstClockTimeDiff time) const {
  return std::llround(static_cast<double>(time) / GST_SECOND * track.rate);
}

void Mp4Muxer::Stream::add(GstBuffer* frame, mp4::Sample sample) {
  sample.size = static_cast<uint32_t>(gst_buffer_get_size(frame));
  track.samples.push_back(sample);
  data += gst::bytes_in(frame);
}

void Mp4Muxer::add_video(GstBuffer* frame, GstClockTimeDiff time) {
  const int64_t shown = video_.ticks(time);
  // A frame that is later than all before it closes their group: B-frames that follow lie after those too.
  const std::span waiting = video_.waiting();
  if (shown > latest_ && !waiting.empty() &&
      (fragments_ == 0 || shown - waiting.front().shown >= video_.ticks(kFragment)))
    write_fragment();
  latest_ = std::max(latest_, shown);
  video_.add(frame, {.shown = shown, .key = !GST_BUFFER_FLAG_IS_SET(frame, GST_BUFFER_FLAG_DELTA_UNIT)});
}

void Mp4Muxer::expect_sound(GstCaps* caps) {
  sound_.emplace(caps);
  sound_caps_.reset(gst_caps_ref(caps));
}

void Mp4Muxer::add_sound(GstBuffer* frame, GstCaps* caps, GstClockTimeDiff time) {
  if (time < 0) return;
  if (!sound_) expect_sound(caps);
  if (gst_caps_is_equal(caps, sound_caps_.get()) == FALSE) return;
  int64_t start = sound_->ticks(time);
  if (!sound_->track.samples.empty()) {
    mp4::Sample& last = sound_->track.samples.back();
    const int64_t seamless = last.decoded + last.duration;
    if (start < seamless - sound_->ticks(kSoundJitter)) return;
    if (start < seamless + sound_->ticks(kSoundJitter)) start = seamless;
    last.duration = as_duration(start - last.decoded);
  }
  // HE-AAC's frames are twice as long.
  const bool doubled = GST_BUFFER_DURATION_IS_VALID(frame) &&
                       sound_->ticks(static_cast<GstClockTimeDiff>(frame->duration)) > kAacFrame * 3 / 2;
  sound_->add(frame,
              {.decoded = start, .shown = start, .duration = as_duration(kAacFrame * (doubled ? 2 : 1))});
}

/// The nth frame is decoded when the nth is shown. That may be after its own time, which MP4 can express.
void Mp4Muxer::assign_decoding_times() {
  std::vector<int64_t> times;
  for (const mp4::Sample& sample : video_.waiting()) times.push_back(sample.shown);
  std::ranges::sort(times);
  std::vector<mp4::Sample>& samples = video_.track.samples;
  for (size_t index = video_.written; index < samples.size(); ++index) {
    mp4::Sample& sample = samples[index];
    sample.decoded = times[index - video_.written];
    sample.duration = as_duration(video_.ticks(kUsualDuration));
    if (index == 0) continue;
    mp4::Sample& before = samples[index - 1];
    sample.decoded = std::max(sample.decoded, before.decoded + 1);
    sample.duration = before.duration = as_duration(sample.decoded - before.decoded);
  }
}

void Mp4Muxer::write_fragment() {
  assign_decoding_times();
  if (fragments_ == 0) {
    append(mp4::file_type() + mp4::box_header(mp4::kHeaderSize, "free") + movie(true));
    for (Stream* stream : streams()) stream->declared = true;
  }
  std::vector<mp4::Run> runs;
  size_t bytes = 0;
  for (Stream* stream : streams()) {
    if (stream->declared && !stream->waiting().empty())
      runs.push_back({&stream->track, stream->waiting(), bytes});
    bytes += stream->data.size();
  }
  append(mp4::fragment(++fragments_, runs) + mp4::box_header(mp4::kHeaderSize + bytes, "mdat"));
  for (Stream* stream : streams()) {
    uint64_t position = size_;
    for (mp4::Sample& sample : stream->waiting())
      sample.position = std::exchange(position, position + sample.size);
    append(std::exchange(stream->data, {}));
    stream->written = stream->track.samples.size();
  }
}

void Mp4Muxer::finish() {
  if (video_.track.samples.empty()) return;
  write_fragment();
  const uint64_t start = mp4::file_type().size();
  const uint64_t end = size_;
  append(movie(false));
  pieces_.push_back({start, mp4::box_header(end - start, "mdat")});
}

void Mp4Muxer::append(const std::string& bytes) {
  if (pieces_.empty()) pieces_.push_back({size_, {}});
  pieces_.back().bytes += bytes;
  size_ += bytes.size();
}

std::vector<Mp4Muxer::Stream*> Mp4Muxer::streams() {
  return sound_ ? std::vector{&video_, &*sound_} : std::vector{&video_};
}

std::string Mp4Muxer::movie(bool fragmented) {
  std::vector<const mp4::Track*> tracks;
  for (const Stream* stream : streams()) {
    if (fragmented || !stream->track.samples.empty()) tracks.push_back(&stream->track);
  }
  return mp4::movie(tracks, fragmented);
}

}  // namespace sluice::run
