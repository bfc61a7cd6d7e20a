#pragma once

#include <vector>

#include "devices/opencl/traits.hpp"

namespace sluice::opencl {

/// `batches` products of `rows` x `depth` by `depth` x `columns`.
struct Product {
  int64_t batches = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  bool tensor_cores = false;
  bool windowed = false;    ///< the rows of A overlap, as the windows of a convolution
  int64_t taps = 0;         ///< if not 0, each element of A is computed from this many as it is fetched
  int copied_operands = 0;  ///< how many go straight into local memory, as they lie
};

/// How product.cl divides a product; the names are explained there.
struct Tile {
  int64_t tile_rows;
  int64_t tile_columns;
  int64_t chunks;
  int64_t rows;
  int64_t quads;
  int64_t slices = 1;
  int64_t stages = 2;
  bool warp_groups = false;  ///< it is for wgmma.cl

  [[nodiscard]] int64_t threads() const { return tile_rows * tile_columns / (4 * rows * quads) * slices; }
  [[nodiscard]] int64_t local_chunks(const Product& product) const;
  /// How many work-groups have room on a compute unit, if the compiler is sparing with registers.
  [[nodiscard]] int64_t resident_on_hopper(const Product& product) const;
  [[nodiscard]] int64_t groups(const Product& product) const;
  [[nodiscard]] int64_t steps(const Product& product) const;
};

/// The tiles that fit the hardware, by rising estimate of their time.
std::vector<Tile> tiles_for(const Product& product, const Hardware& hardware);

}  // namespace sluice::opencl
