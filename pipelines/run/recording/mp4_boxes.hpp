#pragma once

#include <gst/gst.h>

#include <span>
#include <string>
#include <vector>

// The boxes of an MP4 file (ISO/IEC 14496-12), as bytes.

namespace sluice::run::mp4 {

/// Times are in its track's ticks.
struct Sample {
  int64_t decoded = 0;
  int64_t shown = 0;
  uint32_t duration = 0;
  uint32_t size = 0;
  uint64_t position = 0;  ///< in the file
  bool key = true;
};

struct Track {
  /// Of video in one of `kVideoCaps`, or of raw AAC. Fails on anything else.
  explicit Track(const GstCaps* caps);

  bool video;
  int width = 0;
  int height = 0;
  int rate = 90'000;  ///< ticks a second
  std::string description;
  std::vector<Sample> samples;

  [[nodiscard]] uint32_t id() const { return video ? 1 : 2; }
};

inline constexpr const char* kVideoCaps =
    "video/x-h264; video/x-h265; image/jpeg; video/x-vp8; video/x-vp9; video/mpeg,systemstream=false";

/// The first bytes of a box of `size` bytes in all.
std::string box_header(uint64_t size, std::string_view type);
inline constexpr size_t kHeaderSize = 8;

std::string file_type();
/// With `fragmented` it lists no samples, and says that fragments will.
std::string movie(std::span<const Track* const> tracks, bool fragmented);

/// A track's samples in one fragment. They lie in a row, from `offset` bytes into the data.
struct Run {
  const Track* track;
  std::span<const Sample> samples;
  size_t offset;
};

/// The box that stands right before the `mdat` of those samples.
std::string fragment(uint32_t number, std::span<const Run> runs);

}  // namespace sluice::run::mp4
