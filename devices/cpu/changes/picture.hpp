#pragma once

#include "core/frame/sample.hpp"
#include "core/runtime/changes.hpp"
#include "devices/cpu/changes/spans.hpp"

namespace sluice::cpu::changes {

/// Samples a frame, and takes into the stream's picture those cells that differ enough from it. The padding
/// is written only when the stream starts afresh.
class PictureGate {
 public:
  /// For a Sample command.
  explicit PictureGate(const Command& command);

  /// Sets `changes.motion`, and `changes.afresh` at a scene cut. Unless that is set, `changed` gets the
  /// cells.
  void update(const Sampling& sampling, std::byte* picture, int threads, Changes& changes, Spans& changed);

  /// For each cell, the factor on the layers' tolerance: the stream's own map, lowered near motion.
  [[nodiscard]] std::span<const float> tolerance_scale() const { return tolerance_scale_; }

 private:
  void compare(const Sampling& sampling, const SampleTarget& kept, Interval cell_rows, Changes& changes);
  void tighten_around(int64_t y, int64_t x, float tolerance_scale);

  const ops::Sample* sample_;
  Ints strides_;
  Size cells_;
  std::vector<float> tolerance_scale_;
  std::vector<float> changes_;  // for each cell, the least tolerance at which it would be unchanged
  std::vector<uint8_t> taken_;
};

}  // namespace sluice::cpu::changes
