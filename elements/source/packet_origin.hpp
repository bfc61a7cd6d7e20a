#pragma once

#include "elements/source/plumbing.hpp"

namespace sluice::gst {

/// What sluicesrc's signals `packet` and `sound` say of a packet, in their sample's info.
struct PacketOrigin {
  guint64 connection = 0;
  /// Nanoseconds on a clock that video and sound share: for a camera the steady one, else the running time.
  gint64 time = 0;
  bool transformed = false;  ///< its frame is not shown as it decodes
};

inline SamplePtr sample_of(GstBuffer* packet, GstCaps* caps, const PacketOrigin& origin) {
  return SamplePtr(gst_sample_new(
      packet, caps, nullptr,
      gst_structure_new("packet", "connection", G_TYPE_UINT64, origin.connection, "time", G_TYPE_INT64,
                        origin.time, "transformed", G_TYPE_BOOLEAN, gboolean{origin.transformed}, nullptr)));
}

inline PacketOrigin origin_of(GstSample* sample) {
  PacketOrigin origin;
  gboolean transformed = FALSE;
  gst_structure_get(gst_sample_get_info(sample), "connection", G_TYPE_UINT64, &origin.connection, "time",
                    G_TYPE_INT64, &origin.time, "transformed", G_TYPE_BOOLEAN, &transformed, nullptr);
  origin.transformed = transformed != FALSE;
  return origin;
}

}  // namespace sluice::gst
