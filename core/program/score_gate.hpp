#pragma once

#include <cstdint>
#include <vector>

namespace sluice {

/// Values that lie evenly in an output, for each cell of a run of cells and each of its anchors.
struct CellBlock {
  bool is_score = false;
  uint32_t output = 0;
  int64_t first_cell = 0;  ///< where those of all levels are counted together
  int64_t start = 0;
  /// Along the cells, the anchors and the values.
  std::vector<int64_t> sizes;
  std::vector<int64_t> steps;
};

/// What a decoder promises: it reads the blocks that are not scores only at the last cell, and at cells where
/// some score reaches `Sampling::least_score` or is not finite. At other cells, all that it asks of the
/// scores is that they are lower. The blocks are those of one picture. Empty if it promises nothing.
using ScoreGate = std::vector<CellBlock>;

}  // namespace sluice
