#pragma once

#include <cstdint>
#include <vector>

namespace sluice {

/// What passes between a stream and a program that computes only what changed in its picture. Maps have a
/// cell for each square of kCell pixels of the model's input, row by row.
struct Changes {
  static constexpr int kCell = 8;
  static constexpr int cells(int64_t pixels) { return static_cast<int>((pixels + kCell - 1) / kCell); }

  /// A pixel of a layer is taken anew when its RMS change passes this share of the layer's deviation.
  float tolerance = 0;
  /// A factor on the tolerance for each cell; empty for 1 everywhere.
  std::vector<float> tolerance_scale;
  /// The highest tolerance scale near a cell of the picture whose `motion` is over 1.
  float tolerance_scale_near_motion = 1;
  /// At this tolerance scale or less, a cell of the picture is followed even into its noise.
  float tolerance_scale_into_noise = 0;
  /// Cells over which the next run computes every layer again, for a closer look than the last; or empty.
  std::vector<bool> revisit;
  /// The next run keeps nothing from those before.
  bool afresh = false;

  // Of the last run.

  /// For each cell, its change over the least that is taken at a tolerance scale of 1.
  std::vector<float> motion;
  /// The tolerance that hides the picture's noise.
  float noise = 0;
  /// The arithmetic done, as a share of that for the whole picture.
  float work = 1;
  /// The same for each cell.
  std::vector<float> work_map;
  /// Roughly, its time over that of an ordinary run.
  float cost = 1;
};

}  // namespace sluice
