#include "devices/opencl/kernels/tiles.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/error.hpp"
#include "devices/opencl/kernels/source.hpp"

namespace sluice::opencl {
namespace {

constexpr int64_t kChunkBytes = 16;

// For CPUs, and for a GPU that allows none of its own tiles. They have 16, 4 and 1 work-items.
constexpr std::array kSmallTiles{Tile{32, 16, 4, 8, 1}, Tile{8, 8, 4, 4, 1}, Tile{4, 4, 1, 4, 1}};

// Large tiles read the least; narrow ones suit few channels; sliced ones give a small, deep product enough
// work-items.
constexpr std::array kPlainTiles{
    Tile{128, 128, 4, 8, 2},   Tile{128, 64, 4, 8, 2},    Tile{64, 128, 4, 8, 2},
    Tile{64, 64, 4, 8, 1},     Tile{64, 64, 8, 8, 2, 2},  Tile{128, 32, 4, 8, 1},
    Tile{128, 16, 4, 4, 1},    Tile{64, 32, 4, 4, 1},     Tile{64, 32, 8, 8, 1, 4},
    Tile{32, 32, 4, 2, 1},     Tile{32, 16, 4, 2, 1},     Tile{32, 32, 8, 4, 1, 4},
    Tile{32, 16, 8, 4, 1, 4},  Tile{16, 32, 16, 4, 1, 8}, Tile{16, 16, 16, 4, 1, 16},
    Tile{8, 16, 16, 2, 1, 16},
};

constexpr std::array kTensorTiles{
    Tile{128, 128, 4, 8, 4},   Tile{128, 128, 4, 8, 2},   Tile{128, 64, 4, 8, 2},
    Tile{64, 128, 4, 8, 2},    Tile{64, 64, 4, 4, 2},     Tile{64, 64, 8, 4, 2},
    Tile{128, 32, 4, 4, 2},    Tile{128, 16, 4, 4, 1},    Tile{64, 32, 4, 2, 2},
    Tile{64, 32, 8, 4, 2, 2},  Tile{64, 16, 4, 2, 1},     Tile{32, 32, 4, 2, 1},
    Tile{32, 32, 8, 2, 2, 2},  Tile{32, 16, 8, 2, 1, 2},  Tile{16, 32, 16, 2, 2, 4},
    Tile{32, 16, 16, 4, 1, 4}, Tile{16, 16, 16, 2, 1, 4}, Tile{16, 16, 32, 2, 1, 8},
    Tile{32, 32, 16, 2, 2, 4}, Tile{16, 32, 16, 2, 2, 8}, Tile{64, 32, 8, 2, 2, 2},
    Tile{64, 64, 8, 4, 2, 2},
};

/// A compute unit of Hopper has this much local memory, and a work-group may take nearly all of it, although
/// the driver reports 48 KB.
constexpr int64_t kHopperLocalBytes = 227 << 10;

constexpr Tile for_warp_groups(int64_t rows, int64_t columns, int64_t stages) {
  return {rows, columns, 8, 2, columns / 16, 1, stages, true};
}

constexpr std::array kWarpGroupTiles{
    for_warp_groups(128, 256, 4), for_warp_groups(256, 128, 4), for_warp_groups(192, 192, 4),
    for_warp_groups(192, 128, 5), for_warp_groups(128, 128, 3), for_warp_groups(128, 128, 6),
    for_warp_groups(128, 96, 4),  for_warp_groups(128, 64, 3),  for_warp_groups(128, 64, 6),
    for_warp_groups(64, 128, 3),  for_warp_groups(64, 64, 3),   for_warp_groups(64, 64, 8),
    for_warp_groups(128, 32, 3),  for_warp_groups(64, 32, 8),
};

/// In the same unit as `estimate`. Products and fetches overlap, but a tile's end overlaps only with others'.
double estimate_for_warp_groups(const Tile& tile, const Product& product, const Hardware& hardware) {
  const auto area = static_cast<double>(tile.tile_rows * tile.tile_columns);
  const auto steps = static_cast<double>(tile.steps(product));
  const int64_t per_unit = divide_up(tile.groups(product), hardware.compute_units);
  const int64_t resident = tile.resident_on_hopper(product);
  const double step = std::max(area / 28, static_cast<double>(tile.tile_rows + tile.tile_columns) * 3.5);
  const double work = steps * step + area / 8 + 300;
  const double wait = steps * (tile.stages > 3 ? 100 : 300) + 1500 + area / 16;
  return static_cast<double>(per_unit) * work + static_cast<double>(divide_up(per_unit, resident)) * wait;
}

/// Cycles, roughly: a compute unit is held up either by the work of all its tiles or by each step's wait for
/// memory.
double estimate(const Tile& tile, const Product& product, const Hardware& hardware) {
  if (tile.warp_groups) return estimate_for_warp_groups(tile, product, hardware);
  const auto area = static_cast<double>(tile.tile_rows * tile.tile_columns);
  const auto steps = static_cast<double>(tile.steps(product));
  const auto chunks = static_cast<double>(tile.chunks);
  const auto per_unit = static_cast<double>(divide_up(tile.groups(product), hardware.compute_units));
  const double sharing =
      static_cast<double>(tile.rows + 4 * tile.quads) / static_cast<double>(4 * tile.rows * tile.quads);
  const double multiply =
      area * chunks * (product.tensor_cores ? (1 + 4 * sharing) / 256 : (1 + 2 * sharing) / 32);
  const double fetch =
      static_cast<double>(tile.tile_rows * (1 + product.taps) + tile.tile_columns) * chunks / 2;
  const double work = steps * (multiply + fetch) + area * static_cast<double>(tile.slices) / 8 + 100;
  const double resident =
      std::clamp(6144 / static_cast<double>(tile.threads() * (tile.rows * tile.quads + 8)) * 2, 1.0, 8.0);
  // What is computed as it is fetched cannot be fetched ahead.
  const auto turns = static_cast<double>(divide_up(tile.tile_rows * tile.chunks, tile.threads()));
  const double wait =
      steps * (product.taps != 0 ? 600 + 400 * turns : 600 / static_cast<double>(tile.stages - 1)) + 1500;
  return per_unit * work + std::ceil(per_unit / resident) * wait;
}

Tile small_tile(const Product& product, const Hardware& hardware) {
  const auto* tile = std::ranges::find_if(kSmallTiles, [&](const Tile& candidate) {
    return candidate.threads() <= hardware.max_group_size &&
           candidate.local_chunks(product) * kChunkBytes <= hardware.local_bytes;
  });
  require(tile != kSmallTiles.end() && !product.tensor_cores,
          "the device's work-groups or local memory are too small for a matrix product");
  return *tile;
}

}  // namespace

int64_t Tile::local_chunks(const Product& product) const {
  if (warp_groups) return std::min(stages, steps(product)) * (tile_rows + tile_columns) * chunks;
  return std::max(stages * (tile_rows + tile_columns) * chunks, slices > 1 ? threads() * rows * quads : 0);
}

int64_t Tile::resident_on_hopper(const Product& product) const {
  constexpr int64_t kRegisters = 65536;
  constexpr int64_t kRegistersBesideSums = 56;
  constexpr int64_t kDriversBytes = 2048;
  return std::max<int64_t>(std::min(kHopperLocalBytes / (local_chunks(product) * kChunkBytes + kDriversBytes),
                                    kRegisters / (threads() * (tile_columns / 2 + kRegistersBesideSums))),
                           1);
}

int64_t Tile::groups(const Product& product) const {
  return product.batches * divide_up(product.rows, tile_rows) * divide_up(product.columns, tile_columns);
}

int64_t Tile::steps(const Product& product) const {
  return divide_up(product.depth, chunks * (product.tensor_cores ? 8 : 4));
}

std::vector<Tile> tiles_for(const Product& product, const Hardware& hardware) {
  if (!hardware.traits.gpu) return {small_tile(product, hardware)};
  constexpr int64_t kMaxStages = 5;
  std::vector<Tile> tiles;
  for (Tile tile : product.tensor_cores ? std::span<const Tile>(kTensorTiles) : kPlainTiles) {
    // More than two stages help only copies that go on in the background.
    tile.stages =
        hardware.traits.ptx && product.taps == 0 ? std::min(kMaxStages, tile.steps(product) + 1) : 2;
    while (tile.stages >= 2 && tile.local_chunks(product) * kChunkBytes > hardware.local_bytes) --tile.stages;
    if (tile.stages >= 2 && tile.threads() <= hardware.max_group_size) tiles.push_back(tile);
  }
  if (hardware.traits.hopper && product.tensor_cores && product.copied_operands == 2) {
    std::ranges::copy_if(kWarpGroupTiles, std::back_inserter(tiles),
                         [&](const Tile& tile) { return tile.threads() <= hardware.max_group_size; });
  }
  if (tiles.empty()) return {small_tile(product, hardware)};
  std::ranges::stable_sort(tiles, {}, [&](const Tile& tile) { return estimate(tile, product, hardware); });
  return tiles;
}

}  // namespace sluice::opencl
