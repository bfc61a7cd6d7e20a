#include "devices/cpu/kernels/packing.hpp"

#include <algorithm>
#include <cstring>

namespace sluice::cpu {
namespace {

/// Narrow weights are first gathered into words, which are then moved as if they were floats.
template <class T>
void pack_words(const simd::Panels& panels, const Columns& from, float* to) {
  constexpr size_t kStartBytes = sizeof(T) == 1 ? 4 : 0;
  std::vector<T> gathered(kStartBytes + from.offsets.size());
  const auto depth = static_cast<int64_t>(gathered.size() * sizeof(T) / 4);
  std::vector<float> words(panels.columns * depth);
  for (int64_t column = 0; column < panels.columns; ++column) {
    const T* weights = static_cast<const T*>(from.data) + column * from.stride;
    uint32_t start = 0;  // wraps as the microkernel's sums do
    for (T* next = gathered.data() + kStartBytes; const int32_t offset : from.offsets) {
      *next = offset < 0 ? T{0} : weights[offset];
      start -= static_cast<uint32_t>(*next++ * from.zero);
    }
    std::memcpy(gathered.data(), &start, kStartBytes);
    std::memcpy(&words[column * depth], gathered.data(), 4 * depth);
  }
  pack_f32(panels, {words.data(), even_offsets(depth, 1), depth}, to);
}

}  // namespace

void pack_f32(const simd::Panels& panels, const Columns& from, float* to) {
  const auto* data = static_cast<const float*>(from.data);
  const ptrdiff_t column_stride = from.stride;
  const int64_t filled = std::min(panels.lanes, panels.columns);
  for (int64_t panel = 0; panel < panels.count; ++panel) {
    const int64_t first = panels.first_vector(panel);
    const int64_t end = panels.first_vector(panel + 1);
    for (const int32_t offset : from.offsets) {
      for (int64_t vector = first; vector < end; ++vector, to += panels.lanes) {
        const float* source = data + offset + panels.column(vector) * column_stride;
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

void pack_scaled_f32(const simd::Panels& panels, const Columns& from, float* to) {
  std::vector<float> scaled;
  for (int64_t column = 0; column < panels.columns; ++column) {
    const float* weights = static_cast<const float*>(from.data) + column * from.stride;
    for (const int32_t offset : from.offsets) scaled.push_back(weights[offset] * from.scales[column]);
  }
  const int64_t depth = std::ssize(from.offsets);
  pack_f32(panels, {scaled.data(), even_offsets(depth, 1), depth}, to);
}

void pack_bf16(const simd::Panels& panels, const Columns& from, float* to) {
  pack_words<uint16_t>(panels, from, to);
}

void pack_i8(const simd::Panels& panels, const Columns& from, float* to) {
  pack_words<int8_t>(panels, from, to);
}

std::vector<int32_t> even_offsets(int64_t count, int64_t stride) {
  std::vector<int32_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = static_cast<int32_t>(i * stride);
  return offsets;
}

}  // namespace sluice::cpu
