#include "pipelines/run/recording/clip_writer.hpp"

#include <algorithm>
#include <utility>

namespace sluice::run {

template <class Step>
void ClipWriter::attempt(Step step) {
  if (has_failed()) return;
  try {
    step();
  } catch (const std::exception& error) {
    archive_->abandon(*file_, error.what());
  }
}

ClipWriter::ClipWriter(Archive& archive, std::string path, const Packet& first, GstCaps* sound)
    : archive_(&archive),
      path_(std::move(path)),
      file_(Archive::create(path_)),
      series_(first.series),
      start_(first.time),
      clock_start_(first.clock),
      video_until_(first.clock),
      sound_until_(first.clock - 1) {
  attempt([&] {
    muxer_ = std::make_unique<Mp4Muxer>(first.caps.get());
    if (sound != nullptr) muxer_->expect_sound(sound);
  });
}

ClipWriter::~ClipWriter() {
  attempt([&] { muxer_->finish(); });
  flush();
  archive_->close(file_);
}

void ClipWriter::add(const Packet& packet) {
  if (packet.time < start_) return;  // an open group's leading frames depend on the group before
  bytes_ += gst_buffer_get_size(packet.data.get());
  video_until_ = std::max(video_until_, packet.clock);
  attempt([&] { muxer_->add_video(packet.data.get(), packet.time - start_); });
}

void ClipWriter::catch_up(const std::deque<SoundPacket>& sounds) {
  auto sound = std::ranges::upper_bound(sounds, sound_until_, {}, &SoundPacket::clock);
  for (; sound != sounds.end() && sound->clock <= video_until_; ++sound) {
    sound_until_ = sound->clock;
    attempt([&] { muxer_->add_sound(sound->data.get(), sound->caps.get(), sound->clock - clock_start_); });
  }
}

void ClipWriter::flush() {
  attempt([&] {
    std::vector<Archive::Piece> pieces = muxer_->take();
    if (!pieces.empty()) archive_->write(file_, std::move(pieces));
  });
}

}  // namespace sluice::run
