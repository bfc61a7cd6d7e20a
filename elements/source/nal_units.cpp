#include "elements/source/nal_units.hpp"

#include <algorithm>
#include <array>

#include "elements/source/plumbing.hpp"

namespace sluice::gst {
namespace {

using Bytes = std::span<const uint8_t>;

/// From the decoder configuration record of ISO/IEC 14496-15.
size_t length_size_of(const GstCaps* caps) {
  const GValue* record = gst_structure_get_value(gst_caps_get_structure(caps, 0), "codec_data");
  uint8_t byte = 3;
  if (record != nullptr && GST_VALUE_HOLDS_BUFFER(record))
    gst_buffer_extract(gst_value_get_buffer(record), media_type(caps) == "video/x-h264" ? 4 : 21, &byte, 1);
  return (byte & 3U) + 1;
}

std::vector<NalUnit> after_lengths(Bytes data, size_t length_size) {
  std::vector<NalUnit> units;
  while (data.size() > length_size) {
    size_t length = 0;
    for (const uint8_t byte : data.first(length_size)) length = length << 8 | byte;
    data = data.subspan(length_size);
    length = std::min(length, data.size());
    if (length > 2) units.push_back(data.first(length));
    data = data.subspan(length);
  }
  return units;
}

std::vector<NalUnit> after_start_codes(Bytes data) {
  constexpr std::array<uint8_t, 3> kStart{0, 0, 1};
  std::vector<NalUnit> units;
  for (auto code = std::ranges::search(data, kStart); !code.empty();) {
    const Bytes rest(code.end(), data.end());
    code = std::ranges::search(rest, kStart);
    if (code.begin() - rest.begin() > 2) units.emplace_back(rest.begin(), code.begin());
  }
  return units;
}

}  // namespace

std::vector<NalUnit> nal_units(Bytes packet, const GstCaps* caps) {
  const char* format = gst_structure_get_string(gst_caps_get_structure(caps, 0), "stream-format");
  return g_strcmp0(format, "byte-stream") == 0 ? after_start_codes(packet)
                                               : after_lengths(packet, length_size_of(caps));
}

}  // namespace sluice::gst
