#pragma once

#include <vector>

#include "core/frame/frame.hpp"

namespace sluice {

/// Decides when a change-aware stream is better off with dense runs. Trying again costs a run that catches
/// up, so pauses grow long, and a thumbnail of each picture ends one early when the scene calms.
class DenseFallback {
 public:
  /// Whether this picture falls in a pause.
  bool take(const Sampling& picture);
  /// For any other: its time over that of a dense run.
  void weigh(double cost);

 private:
  bool is_calm(const Sampling& picture);

  double loss_ = 0;    // in dense runs
  bool stale_ = true;  // the next run catches up, and says nothing of the scene
  int length_ = 0;     // of the last pause, unless the loss has since been made good
  int left_ = 0;

  std::vector<int> thumbnail_;
  int most_moved_ = 0;  // pixels of a thumbnail, since the loss began
  int calm_ = 0;        // pictures in a row
};

}  // namespace sluice
