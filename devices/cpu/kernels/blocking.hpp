#pragma once

#include <algorithm>
#include <array>

#include "devices/cpu/simd/simd.hpp"
#include "devices/host/loop_nest.hpp"
#include "devices/host/parallel.hpp"

// How a Gemm is cut up for the caches and for threads.

namespace sluice::cpu {

/// The rows and panels of one call.
struct Blocking {
  static constexpr int64_t kRowMultiple = 24;  ///< a multiple of every register tile's rows
  static constexpr int64_t kMaxRows = 12 * kRowMultiple;

  /// `revisits`: an epilogue reads each block again, which should then still be in the first-level cache.
  Blocking(const simd::Panels& all, int64_t depth, bool revisits) {
    constexpr int64_t kCachedFloats = 64 << 10;
    constexpr int64_t kBlockFloats = 4096;
    if (all.vectors * all.lanes * depth > kCachedFloats) {
      // Every block reads the weights from memory again, so blocks are as tall as the cache allows.
      rows = std::clamp<int64_t>(2 * kCachedFloats / depth / kRowMultiple, 8, kMaxRows / kRowMultiple) *
             kRowMultiple;
      panels = 1;
    } else {
      rows = std::clamp<int64_t>(kBlockFloats / all.columns / kRowMultiple, 2, 8) * kRowMultiple;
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
  std::array<const void*, Blocking::kMaxRows> in;
  std::array<void*, Blocking::kMaxRows> out;
  std::array<const float*, Blocking::kMaxRows> addends;

  [[nodiscard]] simd::GemmRows first(int64_t count, bool adds = false) const {
    return {in.data(), out.data(), count, adds ? addends.data() : nullptr};
  }
};

/// Calls `compute(matrix, panels, rows)` on parts that cover `matrices` products with the same weights.
/// Threads share out whichever is larger, the weights or the rows, and all read the other.
template <class Compute>
void share_gemm(int threads, const simd::Panels& panels, int64_t matrices, int64_t rows,
                const Compute& compute) {
  const bool even =
      panels.count % threads == 0 || panels.count >= 4 * threads || matrices * rows < 4 * threads;
  if (threads > 1 && panels.columns > matrices * rows && even) {
    return host::parallel(threads, panels.count, [&](int64_t begin, int64_t end) {
      for (int64_t matrix = 0; matrix < matrices; ++matrix)
        compute(matrix, Interval{begin, end}, Interval{0, rows});
    });
  }
  const int64_t unit = matrices * rows >= 8 * Blocking::kRowMultiple * threads ? Blocking::kRowMultiple : 6;
  const int64_t units = host::divide_up(rows, unit);
  // A part reads all the weights, so it must not be too short.
  const int64_t grain = std::max(Blocking::kRowMultiple / unit, matrices * units / (6 * threads));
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
