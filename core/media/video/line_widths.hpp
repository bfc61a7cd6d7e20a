#pragma once

#include <memory>
#include <mutex>

#include "core/media/video/batches.hpp"

namespace sluice {

/// Runs a text reader of open width on lines of any length. A line runs at the least of a few widths that it
/// fits, so its result depends on nothing but itself. Each width is compiled when a line first needs it, and
/// its batches when enough lines have come at once. Thread-safe.
class LineWidths {
 public:
  /// The one for the described width's executable. `batch_size` is 0 for the device's own sizes.
  static std::shared_ptr<LineWidths> of(const Batches& narrowest, int batch_size);

  LineWidths(const Batches& narrowest, int batch_size);

  /// A longer line is squeezed to this.
  [[nodiscard]] int widest() const { return widths_.back().pixels; }
  /// From 0, which is the described width.
  [[nodiscard]] size_t step_for(const Sampling& line) const;
  /// For so many lines of that step.
  [[nodiscard]] Engine engine_for(size_t step, size_t lines);

 private:
  struct Width {
    int pixels = 0;
    Engine single;
    std::unique_ptr<BatchLadder> ladder;
  };

  Batches narrowest_;
  std::vector<int> batch_sizes_;
  std::mutex mutex_;  ///< of the ladders
  std::vector<Width> widths_;
};

}  // namespace sluice
