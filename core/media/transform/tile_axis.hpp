#pragma once

#include <vector>

// How one side of a frame is cut into tiles, so that a model sees each pixel with its surroundings.

namespace sluice {

struct TileSpan {
  int start = 0;  ///< of the tile
  int begin = 0;  ///< of the part that is kept, which is even
  int end = 0;
};

/// The first and last tile end where the frame does, so the model pads there as it would the whole frame.
/// What is kept is at least `overlap` from any other end of its tile. A tile is over 2 * overlap + 4, or else
/// covers the frame.
std::vector<TileSpan> cut_axis(int size, int tile, int overlap);

/// The least tile with which there are no more than with `largest`.
int even_tile(int size, int largest, int overlap);

}  // namespace sluice
