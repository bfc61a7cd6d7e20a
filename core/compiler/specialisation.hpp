#pragma once

#include <optional>
#include <vector>

#include "core/graph/ops/sample.hpp"
#include "core/import/source.hpp"
#include "core/program/score_gate.hpp"

namespace sluice {

/// Feeds one input from video frames. The sampled f32 is cast to the input's own element type.
struct FrameInput {
  uint32_t input = 0;
  ops::Sample sample;
  bool channels_last = false;  ///< the input is [batch, height, width, channels]
  /// For a model that takes the sample's pictures as one clip: in place of `channels_last`, the order in
  /// which it has the sample's four axes.
  std::vector<int64_t> clip_order;
  std::vector<uint32_t> later_inputs;  ///< if each picture has an input of its own: all but the first
};

/// What a program is compiled for.
struct Specialisation {
  std::vector<InputBinding> inputs;  ///< one per model input
  std::optional<FrameInput> frames;
  /// Over 1, the compiler itself makes a model that is fed frames take this many times its own batch.
  int64_t widening = 1;
  std::vector<StatePorts> state;   ///< the values that a StreamState carries, which callers then do not give
  bool carries_sequences = false;  ///< what recurrent layers and loops carry becomes state too
  bool real_ports = false;         ///< quantised inputs and outputs are the f32 that their integers stand for
  ScoreGate gate;
};

}  // namespace sluice
