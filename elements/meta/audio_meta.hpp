#pragma once

#include <gst/gst.h>

#include "core/media/results/audio_results.hpp"

#pragma GCC visibility push(default)

namespace sluice {

/// Null if no audio detector has seen the buffer. Valid until its results are set again.
const AudioResults* find_audio_results(GstBuffer* buffer);

/// Replaces the results of a writable buffer. They follow it through copies, conversion and resampling.
void set_audio_results(GstBuffer* buffer, AudioResults results);

}  // namespace sluice

#pragma GCC visibility pop
