#include "elements/source/live/picture_type.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "elements/source/nal_units.hpp"
#include "elements/source/plumbing.hpp"

namespace sluice::gst {
namespace {

using Bytes = std::span<const uint8_t>;

/// The first `most` bytes of a NAL unit's payload, without the 3 that is put after each two zeros.
std::vector<uint8_t> unescaped(Bytes payload, size_t most) {
  std::vector<uint8_t> plain;
  int zeros = 0;
  for (const uint8_t byte : payload.first(std::min(payload.size(), most))) {
    if (zeros < 2 || byte != 3) plain.push_back(byte);
    zeros = byte == 0 ? zeros + 1 : 0;
  }
  return plain;
}

/// Reads unsigned Exp-Golomb codes. Past the end there are zeros.
class CodeReader {
 public:
  explicit CodeReader(Bytes bytes) : bytes_(bytes) {}

  unsigned next() {
    constexpr int kLongest = 24;
    int zeros = 0;
    while (zeros < kLongest && bit() == 0) ++zeros;
    return (1U << zeros) - 1 + bits(zeros);
  }

  unsigned bits(int count) {
    unsigned value = 0;
    for (int index = 0; index < count; ++index) value = 2 * value + bit();
    return value;
  }

 private:
  unsigned bit() {
    const size_t at = position_++;
    return at / 8 < bytes_.size() ? (bytes_[at / 8] >> (7 - at % 8)) & 1U : 0;
  }

  Bytes bytes_;
  size_t position_ = 0;
};

/// The first code of an SEI unit's recovery point message, if it has one.
std::optional<unsigned> recovery_code(Bytes payload) {
  constexpr size_t kRecoveryPoint = 6;
  const std::vector<uint8_t> sei = unescaped(payload, payload.size());
  size_t at = 0;
  const auto number = [&] {
    size_t sum = 0;
    while (at < sei.size() && sei[at] == 255) sum += sei[at++];
    return at < sei.size() ? sum + sei[at++] : sum;
  };
  while (at + 2 < sei.size()) {
    const size_t type = number();
    const size_t size = number();
    if (type == kRecoveryPoint) return CodeReader(Bytes(sei).subspan(at)).next();
    at += size;
  }
  return std::nullopt;
}

/// ITU-T H.264, tables 7-1 and 7-6.
PictureType h264_type(const std::vector<Bytes>& units) {
  enum : uint8_t { kSlice = 1, kIdr = 5, kSei = 6, kSps = 7 };
  constexpr unsigned kIntraSlice = 2;
  constexpr int kShortestFrameNumber = 4;
  PictureType type{.reference = false};
  size_t slices = 0;
  size_t intra_slices = 0;
  for (const Bytes unit : units) {
    const int kind = unit[0] & 31;
    if (kind == kSps) type.headers = true;
    if (kind == kSei && !type.recovery) type.recovery = recovery_code(unit.subspan(1));
    if (kind != kSlice && kind != kIdr) continue;
    type.resets = type.resets || kind == kIdr;
    type.reference = type.reference || (unit[0] & 0x60) != 0;
    const std::vector<uint8_t> header = unescaped(unit.subspan(1), 16);
    CodeReader codes(header);
    codes.next();  // the first macroblock
    ++slices;
    if (codes.next() % 5 == kIntraSlice) ++intra_slices;
    codes.next();  // the picture parameter set
    type.hides_gap = codes.bits(kShortestFrameNumber) == 0;
  }
  type.key = type.resets || (slices > 0 && intra_slices == slices && type.recovery.value_or(0) == 0);
  return type;
}

/// ITU-T H.265, table 7-1. `intra` is the parser's word that some slice is intra.
PictureType h265_type(const std::vector<Bytes>& units, bool intra) {
  enum : uint8_t { kFirstIrap = 16, kCra = 21, kFirstOther = 32, kSps = 33, kSei = 39 };
  PictureType type;
  size_t slices = 0;
  for (const Bytes unit : units) {
    const int kind = (unit[0] >> 1) & 63;
    if (kind < kFirstOther) ++slices;
    if (kind >= kFirstIrap && kind <= kCra) type.key = true;
    if (kind >= kFirstIrap && kind < kCra) type.resets = true;
    if (kind == kSps) type.headers = true;
    if (kind != kSei || type.recovery) continue;
    // It is signed: odd codes are the positive numbers.
    if (const std::optional<unsigned> code = recovery_code(unit.subspan(2)))
      type.recovery = *code % 2 == 1 ? (*code + 1) / 2 : 0;
  }
  type.key = type.key || (intra && slices == 1 && !type.recovery);
  type.reference = slices > 0;
  return type;
}

}  // namespace

PictureType picture_type(GstBuffer* packet, const GstCaps* caps) {
  const bool flagged = !GST_BUFFER_FLAG_IS_SET(packet, GST_BUFFER_FLAG_DELTA_UNIT);
  const bool h264 = media_type(caps) == "video/x-h264";
  if (!h264 && media_type(caps) != "video/x-h265") return {.key = flagged, .resets = flagged};
  GstMapInfo map;
  if (gst_buffer_map(packet, &map, GST_MAP_READ) == FALSE) return {};
  const std::vector<Bytes> units = nal_units({map.data, map.size}, caps);
  const PictureType type = h264 ? h264_type(units) : h265_type(units, flagged);
  gst_buffer_unmap(packet, &map);
  return type;
}

}  // namespace sluice::gst
