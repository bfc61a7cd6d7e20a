#pragma once

#include "elements/base/handles.hpp"

// The kinds of memory that video may lie in, which caps name by their features.

namespace sluice::gst {

inline constexpr const char* kCudaFeature = "memory:CUDAMemory";

/// Every raw format in system memory, with those that decoders and encoders like best first; then the same in
/// CUDA, VA, DMA-BUF and GL memory.
CapsPtr raw_video_caps();

/// Those of the caps that are of system memory, or those that are not.
CapsPtr part_in_system_memory(const GstCaps* caps);
CapsPtr part_in_device_memory(const GstCaps* caps);
/// The same video, in system memory.
CapsPtr as_system_memory(const GstCaps* caps);

/// Whether some element beyond the pad takes any memory without saying that it knows it, and may read pixels.
/// An appsink or a filesink would get rows with a device's padding, and videocrop would fail.
bool may_misread_device_memory(GstPad* pad);
/// For a sink of Sluice's own that takes any caps.
void declare_reads_no_pixels(GstElement* sink);

}  // namespace sluice::gst
