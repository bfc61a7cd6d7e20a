#pragma once

#include <vector>

#include "core/frame/frame.hpp"

namespace sluice {

/// Switches a change-aware stream to dense runs for a period when those would be faster. Switching back is
/// costly, so each period is longer than the last. One ends early if thumbnails show that the scene is calm.
class DenseFallback {
 public:
  /// Whether this picture falls in a dense period.
  bool runs_dense(const Sampling& picture);
  /// For any other picture: the time that it took, over that of a dense run.
  void record_cost(double cost);

 private:
  bool is_calm(const Sampling& picture);

  double loss_ = 0;    // the time lost by not running dense, in dense runs
  bool stale_ = true;  // the next run has old state to catch up on, so its cost is ignored
  int length_ = 0;     // pictures in the last period; 0 once the loss has been won back
  int left_ = 0;       // pictures left in this period

  std::vector<int> thumbnail_;
  int most_moved_ = 0;  // the most pixels that changed between two thumbnails since the loss began
  int calm_ = 0;        // calm pictures in a row
};

}  // namespace sluice
