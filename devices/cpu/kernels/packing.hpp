#pragma once

#include "devices/cpu/simd/simd.hpp"

// How microkernels want their weights: [panel][word][vector][lane], in words of four bytes. Lanes past the
// last column are zero. The packed bytes depend on the weights and the tile, never on the batch or the image.

namespace sluice::cpu {

inline constexpr int32_t kNoWeight = INT32_MIN;

/// Weights as the model has them: weight (k, column) is element `offsets[k] + column * stride` of `data`.
struct Columns {
  const void* data = nullptr;
  std::span<const int32_t> offsets;  ///< of narrow weights: whole words, with kNoWeight for a zero
  ptrdiff_t stride = 0;
};

using PackFunction = void(const simd::Panels& panels, const Columns& from, float* to);
PackFunction pack_f32;         ///< one weight a word
PackFunction pack_halves;      ///< two
PackFunction pack_i8;          ///< four
PackFunction pack_i8_lowered;  ///< the same, after one word with what data lowered by 128 takes off each sum
PackFunction pack_i8_pairs;    ///< the same as `pack_i8`, but a column's words lie together in twos

/// 0, stride, 2 * stride...
std::vector<int32_t> even_offsets(int64_t count, int64_t stride);

}  // namespace sluice::cpu
