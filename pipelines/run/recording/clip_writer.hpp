#pragma once

#include "pipelines/run/recording/archive.hpp"
#include "pipelines/run/recording/clip_source.hpp"
#include "pipelines/run/recording/mp4_muxer.hpp"
#include "pipelines/run/recording/sound_source.hpp"

namespace sluice::run {

/// One clip's file. A failure is reported to the archive, not thrown.
class ClipWriter {
 public:
  /// `first` is the key frame that will be added first. `sound` is the caps of the sound to come, if known.
  ClipWriter(Archive& archive, std::string path, const Packet& first, GstCaps* sound);
  /// Completes the file with its length and its index.
  ~ClipWriter();
  ClipWriter(const ClipWriter&) = delete;
  ClipWriter& operator=(const ClipWriter&) = delete;

  void add(const Packet& packet);
  /// Adds the sound that goes with the video so far, and has not been added yet. `sounds` are in order.
  void catch_up(const std::deque<SoundPacket>& sounds);
  /// Hands what has been added to the archive.
  void flush();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] uint64_t series() const { return series_; }
  [[nodiscard]] Time start() const { return start_; }
  [[nodiscard]] uint64_t bytes() const { return bytes_; }
  [[nodiscard]] bool has_failed() const { return Archive::has_failed(*file_); }

 private:
  template <class Step>
  void attempt(Step step);

  Archive* archive_;
  std::string path_;
  std::shared_ptr<Archive::File> file_;
  uint64_t series_;
  Time start_;
  uint64_t bytes_ = 0;
  // On the clock that sound and video share.
  Time clock_start_;
  Time video_until_;
  Time sound_until_;
  std::unique_ptr<Mp4Muxer> muxer_;
};

}  // namespace sluice::run
