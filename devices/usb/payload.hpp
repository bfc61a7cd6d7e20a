#pragma once

#include "core/frame/frame.hpp"
#include "core/graph/ops/sample.hpp"
#include "core/program/program.hpp"
#include "devices/usb/protocol.hpp"

// What one model puts on the link and in a stick's memory. Both sides work it out, each for itself.

namespace sluice::usb {

struct Payload {
  Payload(const CompiledModel& model, uint64_t blob_bytes);

  const ops::Sample* sample = nullptr;  ///< in the model, if it reads frames
  size_t commands = 0;
  uint64_t question_bytes = 0;  ///< the longest `run`
  uint64_t answer_bytes = 0;    ///< the longest answer to it
  uint64_t stream_bytes = 0;    ///< of one stream's state
  uint64_t memory_bytes = 0;    ///< all else that it takes on the stick
};

/// Scales a frame to the model's size, and rounds it to bytes in `planes`.
Picture shrink(const ops::Sample& sample, const Sampling& sampling, std::string& planes);

/// The sampling that puts the picture's pixels, one for one, where they belong. Fails if it does not fit.
Sampling sampling_of(const ops::Sample& sample, const Picture& picture);

/// "12.3 MiB"
std::string in_mebibytes(uint64_t bytes);

}  // namespace sluice::usb
