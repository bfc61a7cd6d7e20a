#pragma once

#include <gst/gst.h>

#include "core/media/results/results.hpp"

// A GstMeta type can be registered only once in a process, so it lives in a shared library that both the
// plugin and a host program can link.
#pragma GCC visibility push(default)

namespace sluice {

/// Null if no inference element has seen the buffer. Valid until its results are set again.
const FrameResults* find_results(GstBuffer* buffer);

/// Replaces the results of a writable buffer. They follow it through copies, conversion and scaling.
void set_results(GstBuffer* buffer, FrameResults results);
/// The same for results whose objects have moved in the picture, so that no stale copy of their boxes stays.
void set_moved_results(GstBuffer* buffer, FrameResults results);

}  // namespace sluice

#pragma GCC visibility pop
