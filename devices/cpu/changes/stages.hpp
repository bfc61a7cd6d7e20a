#pragma once

#include "core/runtime/changes.hpp"
#include "core/runtime/device.hpp"
#include "devices/cpu/changes/spans.hpp"
#include "devices/cpu/simd/compare.hpp"

namespace sluice::cpu::changes {

/// What a block needs to run once.
struct StageArgs {
  float tolerance = 0;
  std::span<const float> tolerance_scale;  ///< for each cell
  bool afresh = false;                     ///< the stream's cached results are invalid: overwrite them all
  int threads = 1;
  /// The operands and then the results of each of the block's commands in turn.
  std::span<std::byte* const> pointers;
  const Spans& dirty;      ///< what is to be computed
  simd::Moments& moments;  ///< of the result that the stream keeps
  Spans& changed;          ///< empty; gets the pixels that were overwritten
};

/// A block, bound to its kernels. Each request runs its own copy.
using Stage = std::function<void(const StageArgs&)>;

/// For any block but the frame.
Stage bind_stage(const Program& program, const Block& block, const Device& device,
                 const host::BandRunner::KernelFinder& find);

}  // namespace sluice::cpu::changes
