#include "devices/cpu/kernels/packing.hpp"

#include <algorithm>
#include <cstring>

namespace sluice::cpu {
namespace {

/// One word of each of `count` columns. `offsets` are those of the word's elements.
template <class T>
void gather_words(const T* first, ptrdiff_t stride, const int32_t* offsets, int64_t count, float* to) {
  constexpr int kElements = 4 / sizeof(T);
  bool lie_together = true;
  for (int i = 0; i < kElements; ++i) lie_together &= offsets[i] != kNoWeight && offsets[i] == offsets[0] + i;
  if (lie_together) {
#pragma GCC unroll 4
    for (int64_t column = 0; column < count; ++column)
      std::memcpy(to + column, first + offsets[0] + column * stride, sizeof(float));
    return;
  }
  std::array<const T*, kElements> from{};
  std::array<T, kElements> masks{};
  for (int i = 0; i < kElements; ++i) {
    from[i] = offsets[i] == kNoWeight ? first : first + offsets[i];
    masks[i] = offsets[i] == kNoWeight ? 0 : static_cast<T>(-1);
  }
  for (int64_t column = 0; column < count; ++column) {
    std::array<T, kElements> word{};
#pragma GCC unroll 4
    for (int i = 0; i < kElements; ++i) word[i] = from[i][column * stride] & masks[i];
    std::memcpy(to + column, word.data(), sizeof(float));
  }
}

template <class T>
void pack_words(const simd::Panels& panels, const Columns& from, bool lowered, float* to) {
  constexpr size_t kElements = 4 / sizeof(T);
  const int64_t filled = std::min(panels.lanes, panels.columns);
  const auto column_data = [&](int64_t vector) {
    return static_cast<const T*>(from.data) + panels.column(vector) * from.stride;
  };
  for (int64_t panel = 0; panel < panels.count; ++panel) {
    const int64_t first = panels.first_vector(panel);
    const int64_t end = panels.first_vector(panel + 1);
    for (int64_t vector = first; lowered && vector < end; ++vector) {
      for (int64_t lane = 0; lane < panels.lanes; ++lane) {
        uint32_t start = 0;  // wraps as the microkernel's sums do
        for (const int32_t offset : from.offsets) {
          if (lane < filled && offset != kNoWeight)
            start += 128U * static_cast<int8_t>(column_data(vector)[lane * from.stride + offset]);
        }
        std::memcpy(to++, &start, sizeof start);
      }
    }
    for (size_t k = 0; k < from.offsets.size(); k += kElements) {
      for (int64_t vector = first; vector < end; ++vector, to += panels.lanes) {
        gather_words(column_data(vector), from.stride, &from.offsets[k], filled, to);
        if (filled < panels.lanes) std::fill(to + filled, to + panels.lanes, 0.0F);
      }
    }
  }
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

void pack_halves(const simd::Panels& panels, const Columns& from, float* to) {
  pack_words<uint16_t>(panels, from, false, to);
}

void pack_i8(const simd::Panels& panels, const Columns& from, float* to) {
  pack_words<uint8_t>(panels, from, false, to);
}

void pack_i8_lowered(const simd::Panels& panels, const Columns& from, float* to) {
  pack_words<uint8_t>(panels, from, true, to);
}

void pack_i8_pairs(const simd::Panels& panels, const Columns& from, float* to) {
  pack_i8(panels, from, to);
  for (int64_t panel = 0; panel < panels.count; ++panel) {
    const int64_t width = (panels.first_vector(panel + 1) - panels.first_vector(panel)) * panels.lanes;
    std::vector<float> two_words(2 * width);
    for (size_t k = 0; k < from.offsets.size(); k += 8, to += 2 * width) {
      std::memcpy(two_words.data(), to, two_words.size() * sizeof(float));
      for (int64_t i = 0; i < 2 * width; ++i)
        std::memcpy(to + i, &two_words[i % 2 * width + i / 2], sizeof(float));
    }
  }
}

std::vector<int32_t> even_offsets(int64_t count, int64_t stride) {
  std::vector<int32_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = static_cast<int32_t>(i * stride);
  return offsets;
}

}  // namespace sluice::cpu
