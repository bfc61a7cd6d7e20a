#pragma once

#include <algorithm>
#include <array>
#include <numeric>

#include "devices/cpu/kernels/table.hpp"
#include "devices/host/loop_nest.hpp"
#include "devices/host/parallel.hpp"

// How a Gemm is cut up for the caches and for threads.

namespace sluice::cpu {

/// The rows and panels of one call.
struct Blocking {
  static constexpr int64_t kMaxRows = simd::kMaxRows;

  /// `depth` is in words. `revisits`: an epilogue reads each block again, which should then still be in the
  /// first-level cache.
  Blocking(const GemmKernel& gemm, const simd::Panels& all, int64_t depth, bool revisits) {
    constexpr int64_t kCachedFloats = 64 << 10;
    constexpr int64_t kBlockFloats = 4096;
    const int64_t unit = gemm.row_multiple;
    const bool is_narrow = gemm.data != Element::f32;
    if (gemm.uses_tiles()) {
      rows = 7 * unit;
      panels = all.count;
    } else if (all.vectors * all.lanes * depth > kCachedFloats) {
      // Every block reads the weights from memory again, so blocks are as tall as the cache allows.
      rows = std::clamp<int64_t>(2 * kCachedFloats / depth / unit, 8, kMaxRows / unit) * unit;
      panels = is_narrow ? all.count : 1;
    } else {
      rows = std::clamp<int64_t>((is_narrow ? 4 : 1) * kBlockFloats / all.columns / unit, 2, 8) * unit;
      panels = revisits && all.columns * rows > 2 * kBlockFloats ? 1 : all.count;
    }
  }

  /// The rows of the next block. A short remainder is merged into it.
  [[nodiscard]] int64_t next_rows(int64_t left) const {
    return left <= std::min(rows + rows / 2, kMaxRows) ? left : rows;
  }

  int64_t rows = 0;
  int64_t panels = 0;
};

/// Room for the pointers of one block's rows, which is too large to clear for every block.
struct RowPointers {
  simd::RowList in;
  simd::RowList out;
  std::array<simd::RowList, simd::kMaxExtras> extras;  ///< a chain's, or the addend

  [[nodiscard]] void* const* results() const { return const_cast<void* const*>(out.data()); }
  [[nodiscard]] simd::GemmRows first(int64_t count, bool adds = false) const {
    return {in.data(), results(), count, adds ? extras[0].data() : nullptr, extras.data()};
  }
};

/// Calls `compute(matrix, panels, rows)` on parts that cover `matrices` products with the same weights.
/// Threads share out whichever is larger, the weights or the rows, and all read the other. Panels that are
/// too few for that are each cut by rows as well.
template <class Compute>
void share_gemm(int threads, const GemmKernel& gemm, const simd::Panels& panels, int64_t matrices,
                int64_t rows, const Compute& compute) {
  const int64_t tile_rows = gemm.uses_tiles() ? 16 : 6;
  const int64_t tiles = host::divide_up(rows, tile_rows);
  const int64_t even = panels.count >= 4 * threads ? 1 : threads / std::gcd<int64_t>(threads, panels.count);
  if (threads > 1 && panels.columns > matrices * rows && (even < threads || tiles < 2 * threads)) {
    const int64_t parts = std::clamp<int64_t>(tiles / 2, 1, even);
    const auto row_at = [&](int64_t part) { return std::min(tiles * part / parts * tile_rows, rows); };
    const int64_t tasks = parts * panels.count;
    // Tiles of AMX copy their rows once for all the panels of a call.
    const int64_t grain = host::divide_up(tasks, (gemm.uses_tiles() ? 1 : 6) * threads);
    return host::share_out(threads, tasks, grain, [&](host::Claims& claims) {
      for (Interval some = claims.next(); some.begin != some.end; some = claims.next()) {
        for (int64_t part = some.begin / panels.count; part * panels.count < some.end; ++part) {
          const Interval own{std::max<int64_t>(some.begin - part * panels.count, 0),
                             std::min(some.end - part * panels.count, panels.count)};
          for (int64_t matrix = 0; matrix < matrices; ++matrix)
            compute(matrix, own, Interval{row_at(part), row_at(part + 1)});
        }
      }
    });
  }
  const int64_t unit = matrices * rows >= 8 * gemm.row_multiple * threads ? gemm.row_multiple : tile_rows;
  const int64_t units = host::divide_up(rows, unit);
  // A part reads all the weights, so it must not be too short.
  const int64_t grain = std::max(gemm.row_multiple / unit, matrices * units / (6 * threads));
  host::share_out(threads, matrices * units, grain, [&](host::Claims& claims) {
    for (Interval part = claims.next(); part.begin != part.end; part = claims.next()) {
      for (int64_t matrix = part.begin / units; matrix * units < part.end; ++matrix) {
        compute(matrix, Interval{0, panels.count},
                Interval{std::max<int64_t>(part.begin - matrix * units, 0) * unit,
                         std::min((part.end - matrix * units) * unit, rows)});
      }
    }
  });
}

}  // namespace sluice::cpu
