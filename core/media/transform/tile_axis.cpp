#include "core/media/transform/tile_axis.hpp"

#include <algorithm>

namespace sluice {
namespace {

/// Tiles start on multiples of this if they can, so that a model's strided layers meet the same pixels in
/// each.
int step_for(int tile, int overlap) {
  constexpr int kAlignment = 8;
  const int most = tile - 2 * overlap - 2;  // which leaves room for an even cut
  return std::max(most >= 4 * kAlignment ? most / kAlignment * kAlignment : most, 1);
}

int count_for(int size, int tile, int overlap) {
  const int step = step_for(tile, overlap);
  return 1 + (std::max(size - tile, 0) + step - 1) / step;
}

}  // namespace

std::vector<TileSpan> cut_axis(int size, int tile, int overlap) {
  std::vector<TileSpan> spans{{0, 0, size}};
  for (int index = 1; index < count_for(size, tile, overlap); ++index) {
    const int start = std::min(index * step_for(tile, overlap), size - tile);
    const int cut = (start + spans.back().start + tile) / 4 * 2;
    spans.back().end = cut;
    spans.push_back({start, cut, size});
  }
  return spans;
}

int even_tile(int size, int largest, int overlap) {
  // Coarse steps keep the sizes few, each of which is compiled.
  constexpr int kStep = 16;
  if (size <= largest) return size;
  const int count = count_for(size, largest, overlap);
  int tile = largest;
  for (int less = (largest - 1) / kStep * kStep;
       less > 2 * overlap + 4 && count_for(size, less, overlap) == count; less -= kStep)
    tile = less;
  return tile;
}

}  // namespace sluice
