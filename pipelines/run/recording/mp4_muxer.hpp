#pragma once

#include <optional>
#include <utility>

#include "elements/base/handles.hpp"
#include "pipelines/run/recording/archive.hpp"
#include "pipelines/run/recording/mp4_boxes.hpp"

namespace sluice::run {

/// Makes an MP4 that plays wherever it is cut off. It grows by fragments, and `finish` turns it into a plain
/// file with an index, by adding that and hiding the fragments' headers in one `mdat`.
///
/// GStreamer's mp4mux will not do for cameras: it needs decoding times, which RTP does not carry; it holds
/// the video back while the sound is away; and it takes no JPEG.
class Mp4Muxer {
 public:
  explicit Mp4Muxer(const GstCaps* video) : video_(video) {}

  /// In decoding order, from a key frame. `time` is when it is shown, in nanoseconds since that.
  void add_video(GstBuffer* frame, GstClockTimeDiff time);
  /// Sound that is neither expected nor there from the start is heard only once the file is finished.
  void expect_sound(GstCaps* caps);
  /// Raw AAC. What overlaps earlier sound, or has other caps than the first, is left out.
  void add_sound(GstBuffer* frame, GstCaps* caps, GstClockTimeDiff time);
  void finish();
  /// What is to be written since the last call, in this order.
  std::vector<Archive::Piece> take() { return std::exchange(pieces_, {}); }

 private:
  struct Stream {
    explicit Stream(const GstCaps* caps) : track(caps) {}

    [[nodiscard]] int64_t ticks(GstClockTimeDiff time) const;
    [[nodiscard]] std::span<mp4::Sample> waiting() { return std::span(track.samples).subspan(written); }
    void add(GstBuffer* frame, mp4::Sample sample);

    mp4::Track track;
    size_t written = 0;     ///< samples
    std::string data;       ///< of the others
    bool declared = false;  ///< at the file's start. If not, only the index lists it
  };

  void assign_decoding_times();
  void write_fragment();
  void append(const std::string& bytes);
  [[nodiscard]] std::vector<Stream*> streams();
  [[nodiscard]] std::string movie(bool fragmented);

  Stream video_;
  std::optional<Stream> sound_;
  gst::CapsPtr sound_caps_;
  int64_t latest_ = 0;  ///< of the video's times
  uint32_t fragments_ = 0;
  uint64_t size_ = 0;
  std::vector<Archive::Piece> pieces_;
};

}  // namespace sluice::run
