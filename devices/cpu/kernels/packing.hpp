#pragma once

#include "devices/cpu/simd/simd.hpp"

// How microkernels want their weights: [panel][step][vector][lane], in words of four bytes. Lanes past the
// last column are zero. The packed bytes depend on the weights and the tile, never on the batch or the image.

namespace sluice::cpu {

/// Weights as the model has them: weight (k, column) is element `offsets[k] + column * stride` of `data`.
struct Columns {
  const void* data = nullptr;
  std::span<const int32_t> offsets;  ///< of narrow weights: whole words, with -1 for a weight of zero
  ptrdiff_t stride = 0;
  int32_t zero = 0;               ///< of u8 data
  const float* scales = nullptr;  ///< of each column, if they are constant
};

using PackFunction = void(const simd::Panels& panels, const Columns& from, float* to);
PackFunction pack_f32;         ///< one weight a word
PackFunction pack_scaled_f32;  ///< the same, multiplied by the column's scale
PackFunction pack_bf16;        ///< two
PackFunction pack_i8;          ///< four, after one step with what the zero point takes off each sum

/// 0, stride, 2 * stride...
std::vector<int32_t> even_offsets(int64_t count, int64_t stride);

}  // namespace sluice::cpu
