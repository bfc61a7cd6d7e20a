#include "elements/pictures/picture_syntax.hpp"

#include <array>
#include <vector>

#include "core/base/bytes.hpp"
#include "core/base/error.hpp"

namespace sluice {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kStartOfImage = 0xD8;
constexpr uint64_t kEndOfImage = 0xD9;
constexpr uint64_t kStartOfScan = 0xDA;
constexpr uint64_t kLongestBmpHeader = 124;
constexpr size_t kPngSignature = 8;
constexpr size_t kPngChunkFrame = 12;  ///< a chunk's length, type and checksum

/// What follows `label` in the first of a JPEG's header segments that has this marker and starts so.
std::optional<std::string_view> jpeg_segment(std::string_view bytes, uint64_t marker,
                                             std::string_view label) {
  if (!bytes.starts_with(kJpegStart)) return std::nullopt;
  for (size_t at = 2; has_at(bytes, at, "\xFF");) {
    const uint64_t found = big_endian(bytes, at + 1, 1);
    const size_t length = big_endian(bytes, at + 2, 2);
    if (found == kStartOfScan) break;
    if (found == marker && length >= 2 + label.size() && has_at(bytes, at + 4, label))
      return bytes.substr(at + 4 + label.size(), length - 2 - label.size());
    at += found == 0xFF ? 1 : 2 + length;
  }
  return std::nullopt;
}

std::optional<std::string_view> png_chunk(std::string_view bytes, std::string_view type) {
  if (!bytes.starts_with(kPngStart)) return std::nullopt;
  for (uint64_t at = kPngSignature; at + kPngChunkFrame <= bytes.size();) {
    const uint64_t length = big_endian(bytes, at, 4);
    if (has_at(bytes, at + 4, type)) return bytes.substr(at + 8, length);
    at += kPngChunkFrame + length;
  }
  return std::nullopt;
}

bool is_webp(std::string_view bytes) { return has_at(bytes, 8, "WEBP"); }

std::vector<std::string_view> webp_chunks(std::string_view bytes, std::string_view type) {
  std::vector<std::string_view> found;
  for (uint64_t at = 12; at + 8 <= bytes.size();) {
    const uint64_t length = little_endian(bytes, at + 4, 4);
    if (has_at(bytes, at, type)) found.push_back(bytes.substr(at + 8, length));
    at += 8 + length + length % 2;
  }
  return found;
}

/// Empty if the data ends inside a block. Many files lack the byte that marks their end.
std::optional<size_t> gif_frames(std::string_view bytes) {
  const auto palette = [&](size_t flags) -> size_t {
    return (big_endian(bytes, flags, 1) & 0x80) != 0 ? size_t{6} << (big_endian(bytes, flags, 1) & 7) : 0;
  };
  size_t frames = 0;
  size_t at = 13 + palette(10);
  while (has_at(bytes, at, ",") || has_at(bytes, at, "!")) {  // a frame or an extension
    const bool frame = bytes[at] == ',';
    frames += frame ? 1 : 0;
    at += frame ? 11 + palette(at + 9) : 2;
    while (const size_t length = big_endian(bytes, at++, 1)) at += length;
  }
  return at <= bytes.size() ? std::optional(frames) : std::nullopt;
}

/// EXIF data is laid out as a TIFF is.
std::string_view exif_of(std::string_view bytes) {
  constexpr uint64_t kApp1 = 0xE1;
  constexpr auto kLabel = "Exif\0\0"sv;
  if (bytes.starts_with(kPngStart)) return png_chunk(bytes, "eXIf").value_or("");
  if (!is_webp(bytes)) return jpeg_segment(bytes, kApp1, kLabel).value_or("");
  const std::vector<std::string_view> chunks = webp_chunks(bytes, "EXIF");
  return chunks.empty() ? "" : chunks[0].substr(chunks[0].starts_with(kLabel) ? kLabel.size() : 0);
}

bool bmp_is_cut(std::string_view bytes) {
  const bool os2 = little_endian(bytes, 14, 4) == 12;  // the oldest header, with sizes of 16 bits
  const uint64_t width = little_endian(bytes, 18, os2 ? 2 : 4);
  const int64_t height = static_cast<int32_t>(little_endian(bytes, os2 ? 20 : 22, os2 ? 2 : 4));
  const uint64_t row_bits = width * little_endian(bytes, os2 ? 24 : 28, 2);
  const uint64_t compression = os2 ? 0 : little_endian(bytes, 30, 4);
  const bool run_lengths = compression == 1 || compression == 2;
  const uint64_t pixels =
      run_lengths ? little_endian(bytes, 34, 4) : (row_bits + 31) / 32 * 4 * std::abs(height);
  return little_endian(bytes, 10, 4) + pixels > bytes.size();
}

}  // namespace

std::optional<std::string> picture_type(std::string_view start) {
  if (start.starts_with(kJpegStart)) return "image/jpeg";
  if (start.starts_with(kPngStart)) return "image/png";
  if (start.starts_with("GIF8")) return "image/gif";
  if (start.starts_with("II*\0"sv) || start.starts_with("MM\0*"sv)) return "image/tiff";
  if (start.starts_with("BM") && little_endian(start, 14, 4) <= kLongestBmpHeader) return "image/bmp";
  if (start.starts_with("RIFF") && is_webp(start)) return "image/webp";
  return std::nullopt;
}

std::optional<size_t> PictureEnd::find(std::string_view bytes) {
  if (bytes.starts_with(kPngStart)) {
    for (next_ = std::max(next_, kPngSignature); next_ + kPngChunkFrame <= bytes.size();) {
      if (has_at(bytes, next_ + 4, "IEND")) return next_ + kPngChunkFrame;
      next_ += kPngChunkFrame + big_endian(bytes, next_, 4);
    }
  } else if (bytes.starts_with(kJpegStart)) {
    for (next_ = std::max<size_t>(next_, 2); next_ < bytes.size();) {
      next_ = std::min(bytes.find('\xFF', next_), bytes.size());
      const uint64_t marker = big_endian(bytes, next_ + 1, 1);
      if (marker == kEndOfImage) return next_ + 2;
      require(marker != kStartOfImage, "A picture in it is cut short.");
      if (next_ + 4 > bytes.size()) break;
      // Stuffed bytes, padding and restart markers have no length. A segment may hold a whole thumbnail.
      const bool bare = marker <= 1 || marker == 0xFF || (marker >= 0xD0 && marker <= 0xD7);
      next_ += bare ? 1 : 2 + big_endian(bytes, next_ + 2, 2);
    }
    // The last few bytes are too short for a segment, but may end the picture.
    const size_t end = bytes.find("\xFF\xD9", next_);
    if (end != std::string_view::npos) return end + 2;
  }
  return std::nullopt;
}

bool picture_is_cut(std::string_view bytes) {
  if (bytes.starts_with(kJpegStart) || bytes.starts_with(kPngStart)) return !PictureEnd().find(bytes);
  if (is_webp(bytes)) return little_endian(bytes, 4, 4) + 8 > bytes.size();
  if (bytes.starts_with("GIF")) return !gif_frames(bytes);
  return bytes.starts_with("BM") && bmp_is_cut(bytes);
}

size_t animation_frames(std::string_view bytes) {
  if (is_webp(bytes)) return webp_chunks(bytes, "ANMF").size();
  return bytes.starts_with("GIF") ? gif_frames(bytes).value_or(0) : 0;
}

std::optional<Orientation> orientation_of_number(uint64_t number) {
  using enum Orientation;
  constexpr std::array kTurns{upright,   mirror,    rotate_180, flip,
                              transpose, rotate_90, transverse, rotate_270};
  return number >= 1 && number <= kTurns.size() ? std::optional(kTurns[number - 1]) : std::nullopt;
}

std::optional<Orientation> exif_orientation(std::string_view bytes) {
  constexpr uint64_t kOrientation = 0x112;
  constexpr uint64_t kLong = 4;
  constexpr size_t kEntry = 12;
  const std::string_view tiff = exif_of(bytes);
  const auto number = tiff.starts_with("II") ? little_endian : big_endian;
  const size_t directory = number(tiff, 4, 4);
  for (size_t index = 0; index < number(tiff, directory, 2); ++index) {
    const size_t entry = directory + 2 + index * kEntry;
    if (number(tiff, entry, 2) == kOrientation)
      return orientation_of_number(number(tiff, entry + 8, number(tiff, entry + 2, 2) == kLong ? 4 : 2));
  }
  return std::nullopt;
}

bool has_companions(std::string_view bytes) {
  constexpr uint64_t kApp2 = 0xE2;
  return jpeg_segment(bytes, kApp2, "MPF\0"sv).has_value();
}

}  // namespace sluice
