#pragma once

#include <array>
#include <optional>

#include "elements/source/nal_units.hpp"
#include "elements/source/rate_limit.hpp"

namespace sluice::gst {

/// Finds the packets of H.264 and H.265 that need not be decoded: no other picture refers to them, and a rate
/// limit would drop their frames. It takes every packet of a stream, in decoding order.
class PacketSkipper {
 public:
  /// `limit` is the one that the decoded frames go through, and `packet` is one access unit.
  bool skips(GstBuffer* packet, const GstCaps* caps, const RateLimit& limit);

 private:
  [[nodiscard]] bool is_disposable_h265(const std::vector<NalUnit>& units, const GstCaps* caps);
  /// The time from one frame to the next; nothing until enough have come.
  std::optional<GstClockTime> note_time(GstClockTime time);

  std::array<GstClockTime, 8> times_{};  // the latest
  size_t seen_ = 0;
  std::optional<int> top_layer_;  // of H.265's temporal sub-layers, from the latest parameter set
};

}  // namespace sluice::gst
