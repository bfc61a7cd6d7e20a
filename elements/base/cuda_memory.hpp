#pragma once

#include <span>

#include "core/frame/frame.hpp"
#include "elements/base/handles.hpp"

// GStreamer's CUDA memory. Its library has no headers in Debian 12, and need not be installed, so this goes
// by what its documentation fixes: the memory's type, a flag for mapping, and the public start of its struct.

namespace sluice::gst {

/// Maps the device's address instead of a copy on the host.
inline constexpr int kMapCuda = GST_MAP_FLAG_LAST << 1;

bool is_in_cuda_memory(GstBuffer* buffer);
/// From GStreamer 1.24 on, an element may pass on a frame that its stream is still writing.
void await_cuda_writes(GstBuffer* buffer);

/// Downloads some rows of one component of frames in CUDA memory, for a reader that needs no others.
class RowDownload {
 public:
  /// `in_place` is the buffer's frame, at its addresses on the device. Gives a frame on the host that has
  /// only that component, and of every `period` rows only those at `offsets`. It lasts until the next call.
  Frame fetch(GstBuffer* buffer, const Frame& in_place, size_t component, int period,
              std::span<const int> offsets);

 private:
  ObjectPtr<GObject> context_;  ///< which owns the pinned memory, and so must outlive it
  std::shared_ptr<std::byte> pinned_;
  size_t bytes_ = 0;
};

}  // namespace sluice::gst
