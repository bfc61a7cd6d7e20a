#include "elements/source/packet_skipper.hpp"

#include <algorithm>
#include <numeric>

#include "elements/source/plumbing.hpp"

namespace sluice::gst {
namespace {

/// ITU-T H.264, 7.4.1: parameter sets and reference pictures have a `nal_ref_idc` other than 0.
bool is_disposable_h264(const std::vector<NalUnit>& units) {
  enum : uint8_t { kSlice = 1, kSei = 6, kDelimiter = 9, kFiller = 12 };
  const auto is_spare = [](NalUnit unit) {
    return unit[0] == kSlice || unit[0] == kSei || unit[0] == kDelimiter || unit[0] == kFiller;
  };
  return std::ranges::all_of(units, is_spare) &&
         std::ranges::any_of(units, [](NalUnit unit) { return unit[0] == kSlice; });
}

/// ISO/IEC 14496-15: `numTemporalLayers`, where 0 means that it is not known.
std::optional<int> top_layer_in(const GstCaps* caps) {
  const GValue* record = gst_structure_get_value(gst_caps_get_structure(caps, 0), "codec_data");
  uint8_t byte = 0;
  if (record != nullptr && GST_VALUE_HOLDS_BUFFER(record))
    gst_buffer_extract(gst_value_get_buffer(record), 21, &byte, 1);
  const int layers = (byte >> 3) & 7;
  return layers > 0 ? std::optional(layers - 1) : std::nullopt;
}

}  // namespace

/// ITU-T H.265, table 7-1: no picture of its own sub-layer refers to one of an even type below 16. Those of
/// higher sub-layers may.
bool PacketSkipper::is_disposable_h265(const std::vector<NalUnit>& units, const GstCaps* caps) {
  enum : uint8_t { kFirstIrap = 16, kSps = 33, kDelimiter = 35, kPrefixSei = 39, kSuffixSei = 40 };
  bool has_slice = false;
  bool is_needed = false;
  for (const NalUnit unit : units) {
    const int kind = (unit[0] >> 1) & 63;
    if (kind == kSps) top_layer_ = (unit[2] >> 1) & 7;
    const bool is_spare = kind < kFirstIrap && kind % 2 == 0 &&
                          (unit[1] & 7) - 1 == (top_layer_ ? top_layer_ : top_layer_in(caps));
    has_slice |= is_spare;
    is_needed |= !is_spare && kind != kDelimiter && kind != kPrefixSei && kind != kSuffixSei;
  }
  return has_slice && !is_needed;
}

std::optional<GstClockTime> PacketSkipper::note_time(GstClockTime time) {
  times_.at(seen_++ % times_.size()) = time;
  if (seen_ < times_.size()) return std::nullopt;
  // Pictures come out of order, so some steps between these span several frames.
  auto steps = times_;
  std::ranges::sort(steps);
  std::adjacent_difference(steps.begin(), steps.end(), steps.begin());
  std::sort(steps.begin() + 1, steps.end());
  return steps[steps.size() / 2 - 1];
}

bool PacketSkipper::skips(GstBuffer* packet, const GstCaps* caps, const RateLimit& limit) {
  if (!limit.limits() || caps == nullptr || !GST_BUFFER_PTS_IS_VALID(packet)) return false;
  const bool h264 = media_type(caps) == "video/x-h264";
  if (!h264 && media_type(caps) != "video/x-h265") return false;
  // A field is half of a frame, and a deinterlacer reads the frames on both sides.
  const GstStructure* format = gst_caps_get_structure(caps, 0);
  const char* mode = gst_structure_get_string(format, "interlace-mode");
  if ((mode != nullptr && g_strcmp0(mode, "progressive") != 0) ||
      g_strcmp0(gst_structure_get_string(format, "alignment"), "au") != 0)
    return false;
  GstMapInfo map;
  if (gst_buffer_map(packet, &map, GST_MAP_READ) == FALSE) return false;
  const std::vector<NalUnit> units = nal_units({map.data, map.size}, caps);
  const bool is_disposable = h264 ? is_disposable_h264(units) : is_disposable_h265(units, caps);
  gst_buffer_unmap(packet, &map);
  const std::optional<GstClockTime> step = note_time(packet->pts);
  return is_disposable && step && *step > 0 && !limit.may_keep(packet->pts, *step);
}

}  // namespace sluice::gst
