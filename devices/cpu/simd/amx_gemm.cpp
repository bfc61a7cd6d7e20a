#include "devices/cpu/simd/chain.hpp"
#include "devices/host/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/amx_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/dot-inl.hpp"

// A Gemm on Intel's tile registers. Tiles 0 to 3 hold sums of 16 rows by 16 columns, two by two; 4 and 5 hold
// one step of the data of 16 rows each; 6 and 7 hold one step of the weights of 16 columns each.

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3
constexpr int64_t kTileRows = 16;
constexpr int64_t kRowBytes = 64;
constexpr int64_t kTileBytes = kTileRows * kRowBytes;

template <int kTile>
HWY_INLINE void load_tile(const void* from, ptrdiff_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
}

/// With a hint that the first-level cache need not keep it.
template <int kTile>
HWY_INLINE void stream_tile(const void* from, ptrdiff_t stride) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
}

template <int kTile>
HWY_INLINE void store_tile(void* to, ptrdiff_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
}

template <int kTile>
HWY_INLINE void zero_tile() {
  asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
}

template <class Data, int kSums, int kData, int kWeights>
HWY_INLINE void multiply_tiles() {
  if constexpr (sizeof(Data) == 1) {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kData), "i"(kWeights));
  } else {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kData), "i"(kWeights));
  }
}

void configure_tiles(int64_t step_words) {
  struct alignas(kRowBytes) {
    uint8_t palette = 1;
    uint8_t reserved[15] = {};
    uint16_t bytes[16] = {};
    uint8_t rows[16] = {};
  } config;
  for (int tile = 0; tile < 8; ++tile) {
    config.bytes[tile] = static_cast<uint16_t>(tile / 2 == 2 ? 4 * step_words : kRowBytes);
    config.rows[tile] = static_cast<uint8_t>(tile / 2 == 3 ? step_words : kTileRows);
  }
  asm volatile("ldtilecfg (%0)" : : "r"(&config) : "memory");
}

/// The data of 16 rows: in place if they are evenly spaced, or else a copy with one tile for each step.
struct RowTile {
  const std::byte* first;
  ptrdiff_t stride;
  bool is_copy;
};

HWY_INLINE bool evenly_spaced(const void* const* rows) {
  const auto eight = [&](int from) SLUICE_INLINE_LAMBDA { return _mm512_loadu_si512(rows + from); };
  const __m512i stride =
      _mm512_set1_epi64(static_cast<const std::byte*>(rows[1]) - static_cast<const std::byte*>(rows[0]));
  return (_mm512_cmpeq_epi64_mask(_mm512_add_epi64(eight(0), stride), eight(1)) &
          _mm512_cmpeq_epi64_mask(_mm512_add_epi64(eight(7), stride), eight(8))) == 0xFF;
}

/// A last tile repeats its last row.
template <class Data>
void copy_rows(const Gemm& gemm, const void* const* rows, int64_t count, std::byte* to) {
  const auto words = static_cast<__mmask16>((1U << gemm.step_words) - 1);
  const std::span<const int32_t> offsets = gemm.offsets;
  for (int64_t r = 0; r < kTileRows; r += 4) {
    const Data* from[4];
    SLUICE_UNROLL for (int i = 0; i < 4; ++i) from[i] =
        static_cast<const Data*>(rows[HWY_MIN(r + i, count - 1)]);
    for (std::byte* next = to + r * kRowBytes; const int32_t offset : offsets) {
      SLUICE_UNROLL for (int i = 0; i < 4; ++i)
          _mm512_store_si512(next + i * kRowBytes, _mm512_maskz_loadu_epi32(words, from[i] + offset));
      next += kTileBytes;
    }
  }
}

/// The weights of a panel, and the fetching of those that follow.
struct TileWeights {
  const float* first;
  ptrdiff_t stride;  // in bytes, from one word to the next
  ptrdiff_t step;    // in floats
  uintptr_t ahead;
  int64_t ahead_lines;  // at each step
  bool streams;  // they would push the data out of the first-level cache, and not stay there themselves
};

template <class Data, bool kTwoDown, bool kTwoAcross>
HWY_INLINE void sum_tiles(std::span<const int32_t> offsets, const RowTile* rows, int64_t vector,
                          TileWeights& panel) {
  const RowTile upper = rows[0];
  const RowTile lower = rows[kTwoDown ? 1 : 0];
  const float* weights = panel.first + vector * kLanes;
  const TileWeights of = panel;
  uintptr_t ahead = of.ahead;
  zero_tile<0>();
  if (kTwoAcross) zero_tile<1>();
  if (kTwoDown) zero_tile<2>();
  if (kTwoDown && kTwoAcross) zero_tile<3>();
  for (ptrdiff_t in_copy = 0; const int32_t offset : offsets) {
    const ptrdiff_t in_place = offset * static_cast<ptrdiff_t>(sizeof(Data));
    load_tile<4>(upper.first + (upper.is_copy ? in_copy : in_place), upper.stride);
    of.streams ? stream_tile<6>(weights, of.stride) : load_tile<6>(weights, of.stride);
    multiply_tiles<Data, 0, 4, 6>();
    if (kTwoAcross) {
      of.streams ? stream_tile<7>(weights + kLanes, of.stride) : load_tile<7>(weights + kLanes, of.stride);
      multiply_tiles<Data, 1, 4, 7>();
    }
    if (kTwoDown) {
      load_tile<5>(lower.first + (lower.is_copy ? in_copy : in_place), lower.stride);
      multiply_tiles<Data, 2, 5, 6>();
      if (kTwoAcross) multiply_tiles<Data, 3, 5, 7>();
    }
    for (int64_t line = 0; line < of.ahead_lines; ++line, ahead += kRowBytes)
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
    weights += of.step;
    in_copy += kTileBytes;
  }
  panel.ahead = ahead;
}

/// Sums that are stored and wait for the chain, which runs while the tiles work on the next.
struct Waiting {
  const float* sums = nullptr;
  int64_t panel = 0;
  int64_t pitch = 0;
  Interval rows;
};

template <class Data>
class TileGemm {
 public:
  TileGemm(const Gemm& gemm, const GemmRows& rows)
      : gemm_(gemm), rows_(rows), tile_count_((rows.count + kTileRows - 1) / kTileRows) {
    const int64_t copy_bytes = std::ssize(gemm.offsets) * kTileBytes;
    auto* copies = reinterpret_cast<std::byte*>(
        host::scratch(tile_count_ * copy_bytes / 4, host::ScratchUser::microkernel));
    for (int64_t tile = 0; tile < tile_count_; ++tile) {
      const void* const* in = rows.in + tile * kTileRows;
      const int64_t count = rows.count - tile * kTileRows;
      if (count >= kTileRows && evenly_spaced(in)) {
        const auto* first = static_cast<const std::byte*>(in[0]);
        tiles_[tile] = {first, static_cast<const std::byte*>(in[1]) - first, false};
      } else {
        copy_rows<Data>(gemm, in, count, copies);
        tiles_[tile] = {copies, kRowBytes, true};
        copies += copy_bytes;
      }
    }
  }

  void run_panel(int64_t panel) {
    constexpr int64_t kCachedFloats = 32 << 10;
    constexpr int64_t kMostKeptWords = 128;
    const Panels& panels = gemm_.panels;
    const int64_t first = panels.first_vector(panel);
    const int64_t vectors = panels.first_vector(panel + 1) - first;
    const int64_t depth = std::ssize(gemm_.offsets) * gemm_.step_words;
    const int64_t pitch = vectors * kLanes;
    const int64_t passes = (tile_count_ + 1) / 2 * ((vectors + 1) / 2);
    const float* own = gemm_.weights + first * kLanes * depth;
    const bool are_cached = panels.vectors * kLanes * depth <= kCachedFloats;
    TileWeights weights{own,
                        4 * pitch,
                        gemm_.step_words * pitch,
                        reinterpret_cast<uintptr_t>(own + depth * pitch),
                        are_cached ? 0 : (vectors * gemm_.step_words + passes - 1) / passes,
                        depth > kMostKeptWords};
    // Narrow panels take more rows at a time, so that each call of the chain has as much to do.
    const int64_t together = 2 * (kMostVectors / vectors);
    for (int64_t top = 0; top < tile_count_; top += together) {
      const int64_t bottom = HWY_MIN(top + together, tile_count_);
      float* sums = sums_[turn_ ^= 1];
      int64_t passes_left = (bottom - top + 1) / 2 * ((vectors + 1) / 2);
      for (int64_t tile = top; tile < bottom; tile += 2) {
        for (int64_t v = 0; v < vectors; v += 2) {
          float* left = sums + (tile - top) * kTileRows * pitch - first * kLanes;
          const Pass pass{
              tile,         v, left + panels.column(first + v), left + panels.column(first + v + 1), pitch,
              passes_left--};
          if (tile + 1 < bottom) {
            v + 1 < vectors ? run_pass<true, true>(pass, weights) : run_pass<true, false>(pass, weights);
          } else {
            v + 1 < vectors ? run_pass<false, true>(pass, weights) : run_pass<false, false>(pass, weights);
          }
        }
      }
      waiting_ = {sums, panel, pitch, {top * kTileRows, HWY_MIN(bottom * kTileRows, rows_.count)}};
    }
  }

  /// Runs the chain on one of so many parts of the rows that wait.
  HWY_INLINE void finish(int64_t parts) {
    Interval& rows = waiting_.rows;
    const int64_t left = rows.end - rows.begin;
    const int64_t count = parts == 1 ? left : left / (parts * kTileRows) * kTileRows;
    if (count == 0) return;
    run_chain(gemm_, {waiting_.panel, waiting_.panel + 1},
              {waiting_.sums, waiting_.pitch, rows_.out, rows_.extras, rows.begin, count});
    rows.begin += count;
    waiting_.sums += count * waiting_.pitch;
  }

 private:
  /// One or two tiles down by one or two across, over the whole depth.
  struct Pass {
    int64_t tile;
    int64_t vector;
    float* left;
    float* right;
    int64_t pitch;
    int64_t passes_left;  // with this one, before the waiting sums are overwritten
  };

  template <bool kTwoDown, bool kTwoAcross>
  HWY_INLINE void run_pass(const Pass& pass, TileWeights& weights) {
    sum_tiles<Data, kTwoDown, kTwoAcross>(gemm_.offsets, tiles_ + pass.tile, pass.vector, weights);
    finish(pass.passes_left);
    const ptrdiff_t stride = 4 * pass.pitch;
    store_tile<0>(pass.left, stride);
    if (kTwoAcross) store_tile<1>(pass.right, stride);
    if (kTwoDown) store_tile<2>(pass.left + kTileRows * pass.pitch, stride);
    if (kTwoDown && kTwoAcross) store_tile<3>(pass.right + kTileRows * pass.pitch, stride);
  }

  HWY_ALIGN float sums_[2][2 * kTileRows * kMostVectors * kLanes];
  const Gemm& gemm_;
  const GemmRows& rows_;
  int64_t tile_count_;
  RowTile tiles_[kMaxRows / kTileRows];
  Waiting waiting_;
  int turn_ = 0;
};

template <class Data>
void amx_gemm(const Gemm& gemm, Interval panels, const GemmRows& rows) {
  if (rows.count == 0) return;
  TileGemm<Data> tiles(gemm, rows);
  configure_tiles(gemm.step_words);
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) tiles.run_panel(panel);
  tiles.finish(1);
  // Or every switch of threads would save 8 KB of tiles, and the core could not sleep deeply.
  asm volatile("tilerelease");
}

constexpr GemmFunction& u8_i8_gemm_amx = amx_gemm<uint8_t>;
constexpr GemmFunction& bf16_gemm_amx = amx_gemm<uint16_t>;
#else
constexpr GemmFunction& u8_i8_gemm_amx = absent;
constexpr GemmFunction& bf16_gemm_amx = absent;
#endif

}  // namespace
}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(bf16_gemm_amx)
SLUICE_DISPATCH(u8_i8_gemm_amx)
#endif
