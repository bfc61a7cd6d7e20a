#pragma once

#include <cmath>
#include <cstddef>

#include "core/graph/ops/linear.hpp"

// Arithmetic on the instruction set chosen at run time. Strides are in floats. Nothing here reads or writes
// outside the elements that it is given.

namespace sluice::cpu::simd {

struct InstructionSet {
  std::string_view name;
  int64_t lanes = 1;
  int registers = 16;
};
InstructionSet instruction_set();

/// A clip that a kernel applies in registers.
struct Clamp {
  float low = -INFINITY;
  float high = INFINITY;
  [[nodiscard]] bool active() const { return low != -INFINITY || high != INFINITY; }
};

/// How a run of columns (channels) is cut into vectors, and those into the panels that a register tile
/// spans. The last vector is moved back to end at the last column, so only runs shorter than one vector
/// need partial stores; it shares its panel with the vector that it overlaps.
struct Panels {
  Panels(int64_t column_count, const InstructionSet& isa)
      : columns(column_count),
        lanes(isa.lanes),
        vectors((columns + lanes - 1) / lanes),
        count(isa.registers >= 32 ? (vectors + 3) / 4
              : vectors > 1       ? vectors / 2
                                  : 1) {}

  [[nodiscard]] int64_t first_vector(int64_t panel) const { return panel * vectors / count; }
  [[nodiscard]] int64_t column(int64_t vector) const {
    return vector + 1 < vectors || vector == 0 ? vector * lanes : columns - lanes;
  }
  [[nodiscard]] int64_t first_column(int64_t panel) const {
    return panel < count ? first_vector(panel) * lanes : columns;
  }

  int64_t columns;
  int64_t lanes;
  int64_t vectors;
  int64_t count;
};

/// `out[row][column] = bias[column] + the sum over k of in[row][offsets[k]] * weight(k, column)`. Rows come
/// by pointer and depth by offset, so one routine serves every window, stride and input layout.
struct Gemm {
  Panels panels;
  std::span<const int32_t> offsets;
  const float* weights = nullptr;  ///< from pack_columns
  const float* bias = nullptr;     ///< may be null
  Clamp clamp;
};
void gemm(const Gemm& gemm, Interval panels, const float* const* in, float* const* out, int64_t rows);

/// Part of one output row of a depthwise convolution, channels last.
struct DepthwiseRow {
  Panels panels;
  int64_t taps_x = 0;
  int64_t stride_x = 0;
  int64_t dilation_x = 0;
  int64_t pad_x = 0;
  int64_t in_width = 0;
  ptrdiff_t in_pixel = 0;
  ptrdiff_t in_tap_row = 0;  ///< from one row of taps to the next
  ptrdiff_t out_pixel = 0;
  ptrdiff_t weights_vector = 0;  ///< from one vector's weights to the next
  Clamp clamp;

  int64_t taps_y = 0;              ///< the rows of taps that fall inside the input
  const float* in = nullptr;       ///< pixel 0 of the first of those rows
  const float* weights = nullptr;  ///< [vector][tap][lane], from the first of those rows
  const float* bias = nullptr;
  float* out = nullptr;  ///< pixel 0
};
void depthwise(const DepthwiseRow& row, Interval pixels);

template <class T>
struct Strided {
  T* data = nullptr;
  ptrdiff_t row = 0;
  ptrdiff_t column = 1;
};
using In = Strided<const float>;
using Out = Strided<float>;

struct Extent {
  int64_t rows = 0;
  int64_t columns = 0;
};

// Any strides; dense or repeated columns are fastest. The result may be an operand itself.
bool has_unary(ops::UnaryKind kind);
bool has_binary(ops::BinaryKind kind);
void unary(const ops::Unary& op, Out out, In in, Extent extent);
void binary(ops::BinaryKind kind, Out out, In a, In b, Extent extent);

// Along each row, whose columns are dense.
void softmax(bool logarithm, Out out, In in, Extent extent);
void normalize(float epsilon, Out out, In in, Extent extent);
void reduce(ops::ReduceKind kind, Out out, In in, Extent extent);

/// For each output position, the input positions that it is made from.
struct Taps {
  std::vector<int32_t> starts{0};  ///< position i has taps starts[i] to starts[i + 1]
  std::vector<int32_t> sources;
  std::vector<float> weights;
};

/// Row r of `out` is the weighted sum, or the maximum, of the rows at `in.data + r * in.row + source *
/// tap_stride` for the taps of position `first + r * advance`.
struct Mix {
  const Taps* taps = nullptr;
  bool maximum = false;
  ptrdiff_t tap_stride = 0;
  int64_t first = 0;
  int64_t advance = 0;
};
void mix(const Mix& mix, Out out, In in, Extent extent);

}  // namespace sluice::cpu::simd
