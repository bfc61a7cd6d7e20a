#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/frame/frame.hpp"
#include "core/media/results/results.hpp"

namespace sluice {

/// How a picture is cut into overlapping tiles, so that a model sees small objects larger.
struct Tiling {
  static constexpr int kMaxSide = 16;

  int columns = 1;  ///< of the upright picture; 0 for as many as give the model one pixel for each
  int rows = 1;
  double overlap = 0.2;  ///< the share of a tile that its neighbour also has

  /// "3x2" (columns by rows), "2" for 2x2, or "auto". Empty is 1x1.
  static Tiling parse(std::string_view text, double overlap);

  /// The tiles of a region in the frame, and then the region itself, for what is larger than a tile. Only the
  /// region if it is one tile.
  [[nodiscard]] std::vector<Rect> views(const Frame& frame, const Rect& region, int model_width,
                                        int model_height) const;
};

/// What was found in one of those.
struct TileView {
  Rect area;
  std::vector<Object> objects;
};

/// `views` end with the whole region. Gives each object once, by falling confidence. Objects of one class are
/// the same if they coincide within the area that both views show. The best that saw all of it is kept; if
/// none did, the pieces' boxes are joined.
std::vector<Object> merge_views(std::span<TileView> views);

}  // namespace sluice
