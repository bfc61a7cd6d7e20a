#pragma once

#include "devices/cpu/simd/simd.hpp"

namespace sluice::cpu {

/// The floats that `depth` weights for each column take when packed.
inline int64_t packed_floats(const simd::Panels& panels, int64_t depth) {
  return panels.vectors * panels.lanes * depth;
}

/// Lays weight (k, column), which is at `from[offsets[k] + column * column_stride]`, out as the Gemm reads
/// it: [panel][k][vector][lane]. Lanes past the last column are zero.
void pack_columns(const simd::Panels& panels, std::span<const int32_t> offsets, const float* from,
                  ptrdiff_t column_stride, float* to);

/// 0, stride, 2 * stride...
std::vector<int32_t> even_offsets(int64_t count, int64_t stride);

}  // namespace sluice::cpu
