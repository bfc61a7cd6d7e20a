#pragma once

#include "core/frame/image.hpp"
#include "pipelines/process/console.hpp"
#include "pipelines/process/writers.hpp"

namespace sluice::process {

/// What the work on one input has at hand.
struct Assignment {
  const Input& input;
  const Chain& chain;
  const std::set<std::string>& formats;
  Outputs& outputs;
  Console& console;
  Console::Work& work;
  const std::atomic<bool>& interrupted;
};

/// Plays a video or a recording through the chain into its outputs, and gives its summary. An interruption
/// ends a stream that has no end of its own, and fails any other.
Json process_stream(const Assignment& assignment);

/// A picture that only GStreamer can fetch or decode.
Image first_frame(const Input& input);

}  // namespace sluice::process
