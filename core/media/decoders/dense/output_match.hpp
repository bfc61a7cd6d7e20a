#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/media/decoders/dense/layout.hpp"

// Finds the outputs that a description speaks of, by their names, shapes and order.

namespace sluice::dense {

/// One text of "detect.fields": an output for all levels, or one for each.
struct Wanted {
  std::string fields;  ///< as written
  std::string name;    ///< from "detect.outputs"
  int64_t values = 0;  ///< in each row, beside any class scores
  bool has_classes = false;
};

/// Where the rows of one level lie.
struct Block {
  size_t output = 0;
  bool has_batch_axis = true;
  std::optional<size_t> open_axis;  ///< the axis of the rows, if their number is known only at run time
  int64_t start = 0;
  Steps steps;
};

struct OutputMatch {
  std::vector<Level> levels;
  std::vector<std::vector<Block>> blocks;  ///< for each that is wanted, by level
  int classes = 0;
};

/// Claims the outputs, or throws Misfit. Without `levels`, the outputs must show how many rows there are.
OutputMatch match_outputs(std::span<const Wanted> wanted, std::vector<Level> levels, Layout layout,
                          const DecoderInputs& model);

}  // namespace sluice::dense
