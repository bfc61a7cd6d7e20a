#include "devices/cpu/kernels/packing.hpp"

#include <algorithm>

namespace sluice::cpu {

void pack_columns(const simd::Panels& panels, std::span<const int32_t> offsets, const float* from,
                  ptrdiff_t column_stride, float* to) {
  const int64_t filled = std::min(panels.lanes, panels.columns);
  for (int64_t panel = 0; panel < panels.count; ++panel) {
    const int64_t first = panels.first_vector(panel);
    const int64_t end = panels.first_vector(panel + 1);
    for (const int32_t offset : offsets) {
      for (int64_t vector = first; vector < end; ++vector, to += panels.lanes) {
        const float* source = from + offset + panels.column(vector) * column_stride;
        if (column_stride == 1) {
          std::copy_n(source, filled, to);
        } else {
#pragma GCC unroll 4
          for (int64_t lane = 0; lane < filled; ++lane) to[lane] = source[lane * column_stride];
        }
        if (filled < panels.lanes) std::fill(to + filled, to + panels.lanes, 0.0F);
      }
    }
  }
}

std::vector<int32_t> even_offsets(int64_t count, int64_t stride) {
  std::vector<int32_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = static_cast<int32_t>(i * stride);
  return offsets;
}

}  // namespace sluice::cpu
