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

/// How many words from `offsets` on lie one after another in memory.
template <class T>
int64_t words_in_a_row(std::span<const int32_t> offsets) {
  size_t count = 0;
  while (count < offsets.size() && offsets[0] != kNoWeight &&
         offsets[count] == offsets[0] + static_cast<int64_t>(count))
    ++count;
  return static_cast<int64_t>(count * sizeof(T) / 4);
}

/// Packs the next words of the vectors of a panel, and gives their number.
template <class T>
int64_t pack_some(const simd::Panels& panels, Interval vectors, const Columns& from,
                  std::span<const int32_t> offsets, float* to) {
  constexpr int64_t kLeastTransposed = 4;
  const auto* data = static_cast<const T*>(from.data);
  const int64_t filled = std::min(panels.lanes, panels.columns);
  const int64_t width = (vectors.end - vectors.begin) * panels.lanes;
  const int64_t in_a_row = from.stride * sizeof(T) % 4 == 0 ? words_in_a_row<T>(offsets) : 0;
  const bool transposes =
      in_a_row >= kLeastTransposed && reinterpret_cast<uintptr_t>(data + offsets[0]) % 4 == 0;
  const int64_t words = transposes ? in_a_row : 1;
  if (filled < panels.lanes) std::fill_n(to, words * width, 0.0F);
  // All the vectors in one go, unless the last is moved back.
  const bool are_even = panels.column(vectors.end - 1) == (vectors.end - 1) * panels.lanes;
  for (int64_t vector = vectors.begin, count = 0; vector < vectors.end;
       vector += count, to += count * panels.lanes) {
    count = std::max<int64_t>(vectors.end - vector - (are_even ? 0 : 1), 1);
    const T* first = data + panels.column(vector) * from.stride;
    const int64_t columns = count * filled;
    if (transposes) {
      simd::transpose({to, width},
                      {reinterpret_cast<const float*>(first + offsets[0]),
                       from.stride * static_cast<ptrdiff_t>(sizeof(T)) / 4},
                      {words, columns});
    } else if (from.stride == 1 && sizeof(T) == 4) {
      std::memcpy(to, first + offsets[0], columns * sizeof(T));
    } else if (from.stride == 1 && sizeof(T) == 2 && offsets[0] != kNoWeight && offsets[1] != kNoWeight) {
      simd::interleave(2, sizeof(T), {to}, {first + offsets[0], 0, offsets[1] - offsets[0]}, {1, columns});
    } else {
      gather_words(first, from.stride, offsets.data(), columns, to);
    }
  }
  return words;
}

/// For each column, 128 times the sum of its weights, wrapping as the microkernel's sums do.
float* pack_starts(const simd::Panels& panels, Interval vectors, const Columns& from, float* to) {
  for (int64_t vector = vectors.begin; vector < vectors.end; ++vector) {
    for (int64_t lane = 0; lane < panels.lanes; ++lane) {
      uint32_t start = 0;
      for (const int32_t offset : from.offsets) {
        if (lane < panels.columns && offset != kNoWeight)
          start += 128U * static_cast<const int8_t*>(
                              from.data)[(panels.column(vector) + lane) * from.stride + offset];
      }
      std::memcpy(to++, &start, sizeof start);
    }
  }
  return to;
}

template <class T>
void pack_words(const simd::Panels& panels, const Columns& from, bool lowered, float* to) {
  for (int64_t panel = 0; panel < panels.count; ++panel) {
    const Interval vectors{panels.first_vector(panel), panels.first_vector(panel + 1)};
    if (lowered) to = pack_starts(panels, vectors, from, to);
    for (std::span<const int32_t> left = from.offsets; !left.empty();) {
      const int64_t words = pack_some<T>(panels, vectors, from, left, to);
      to += words * (vectors.end - vectors.begin) * panels.lanes;
      left = left.subspan(words * 4 / sizeof(T));
    }
  }
}

}  // namespace

void pack_f32(const simd::Panels& panels, const Columns& from, float* to) {
  pack_words<uint32_t>(panels, from, false, to);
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
