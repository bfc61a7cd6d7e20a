#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>

#include "core/graph/ops/linear.hpp"
#include "devices/cpu/simd/instruction_set.hpp"

// Arithmetic on the instruction set chosen at run time. Strides are in elements. Nothing here reads or writes
// outside the elements that it is given.

namespace sluice::cpu::simd {

/// A function that is compiled for every instruction set: see SLUICE_DISPATCH.
template <class Signature>
using Dispatched = Signature* const;

/// As `size_of`, for the elements that these functions take, but inline and signed.
constexpr int64_t bytes_of(Element element) {
  return element == Element::u8 ? 1 : element == Element::bf16 || element == Element::f16 ? 2 : 4;
}

/// The width of a register tile. Its height is as many rows as the registers then hold.
struct Tile {
  int64_t lanes = 1;
  int64_t vectors = 1;
  int64_t most_vectors = 1;  ///< where the columns do not come out even
};

constexpr Tile gemm_tile(int64_t lanes, int registers) {
  return registers >= 32 ? Tile{lanes, 4, 4} : Tile{lanes, 2, 3};
}

/// An activation that a kernel applies in registers: a leaky ReLU, then a clip.
struct Clamp {
  float low = -INFINITY;
  float high = INFINITY;
  float slope = 1;
  [[nodiscard]] bool clips() const { return low != -INFINITY || high != INFINITY; }
};

/// How a run of columns (channels) is cut into vectors, and those into the panels that a register tile
/// spans. The last vector is moved back to end at the last column, so only runs shorter than one vector
/// need partial stores; it shares its panel with the vector that it overlaps.
struct Panels {
  Panels(int64_t column_count, const Tile& tile)
      : columns(column_count),
        lanes(tile.lanes),
        vectors((columns + lanes - 1) / lanes),
        count(std::max(vectors / tile.vectors, (vectors + tile.most_vectors - 1) / tile.most_vectors)),
        least_vectors(vectors / std::max<int64_t>(count, 1)) {}

  [[nodiscard]] int64_t first_vector(int64_t panel) const {
    return vectors == count * least_vectors ? panel * least_vectors : panel * vectors / count;
  }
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
  int64_t least_vectors;  ///< in a panel
};

struct ChainProgram;

/// `out[row][column] = bias[column] + the sum over k of in[row][offsets[k]] * weight(k, column)`. Rows come
/// by pointer and depth by offset, so one routine serves every window, stride and input layout.
///
/// On narrow data each k is a step of `step_words` times four bytes. The sum is scaled before the bias is
/// added, and then goes through `chain`.
struct Gemm {
  Panels panels;
  std::span<const int32_t> offsets;
  const float* weights = nullptr;  ///< in the microkernel's packing
  const float* bias = nullptr;     ///< may be null; on narrow data, if `scales` is
  Clamp clamp;                     ///< on f32
  const float* scales = nullptr;
  const ChainProgram* chain = nullptr;
  int64_t step_words = 1;
};

inline constexpr int64_t kMaxRows = 288;  ///< of one call
inline constexpr size_t kMaxExtras = 5;   ///< of a chain
inline constexpr int64_t kRowListSlack = 8;
using RowList = std::array<const void*, kMaxRows + kRowListSlack>;

/// Entry i becomes `first + i * bytes`. As many as kRowListSlack entries after those may be overwritten.
extern Dispatched<void(const void** entries, const void* first, ptrdiff_t bytes, int64_t count)> fill_rows;

struct GemmRows {
  const void* const* in = nullptr;
  void* const* out = nullptr;
  int64_t count = 0;
  const void* const* addend = nullptr;  ///< on f32: if set, added before the clamp
  const RowList* extras = nullptr;      ///< the chain's
};

// Microkernels are named for the types of their data and weights. Kernels reach them through
// kernels/table.hpp, which knows the instruction sets that have each.
using GemmFunction = void(const Gemm& gemm, Interval panels, const GemmRows& rows);
extern Dispatched<GemmFunction> f32_gemm, f16_gemm, bf16_gemm, bf16_gemm_amx, u8_i8_gemm_amx, u8_i8_gemm_dot,
    u8_i8_gemm_i8mm, u8_i8_gemm_widened;

/// A depthwise convolution, channels last. The result is f32, or i32 with i8 weights. On narrow data it is
/// the bare sums.
struct Depthwise {
  Panels panels;
  int64_t taps_y = 0;
  int64_t taps_x = 0;
  int64_t stride_x = 0;
  int64_t dilation_x = 0;
  int64_t pad_x = 0;
  int64_t in_width = 0;
  int64_t out_width = 0;
  ptrdiff_t in_pixel = 0;
  ptrdiff_t out_pixel = 0;
  Clamp clamp;
  uint8_t padding = 0;  ///< of u8 data
  /// In f32, [vector][tap][lane]. In i8, [vector][row][tap x][line group][lane], in words of four lines.
  const float* weights = nullptr;
  const float* bias = nullptr;
};

/// The lines that two rows of the result read, in fours.
constexpr int64_t line_groups(int64_t taps_y) { return taps_y / 4 + 1; }

/// Computes one row, or two whose taps are one row of taps apart. `in` has a pointer for each row of taps,
/// and with two rows one more; null where that is padding.
using DepthwiseFunction = void(const Depthwise& op, const void* const* in, std::span<void* const> out);
extern Dispatched<DepthwiseFunction> f32_depthwise, bf16_f32_depthwise, f16_f32_depthwise, u8_f32_depthwise,
    u8_i8_depthwise;

/// Winograd's F(size x size, 3 x 3) on one tile, whose `size + 2` squared positions lie `step` floats apart
/// in the transformed data.
struct WinogradTile {
  int64_t size = 0;
  ptrdiff_t step = 0;
  ptrdiff_t row = 0;  ///< the image's strides
  ptrdiff_t pixel = 0;
  Interval y;  ///< the rows and columns of the tile that lie inside the image
  Interval x;
};
/// `corner` is the tile's first pixel that is inside. There is at least one vector of channels.
extern Dispatched<void(const WinogradTile& tile, int64_t channels, const float* corner, float* to)>
    winograd_input;
/// `from` holds the vectors of one panel, one after another.
extern Dispatched<void(const WinogradTile& tile, const Gemm& gemm, int64_t panel, const float* from,
                       float* corner)>
    winograd_output;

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
extern Dispatched<void(bool logarithm, Out out, In in, Extent extent)> softmax;
/// A softmax of `factor * in`, which is positive, without its division: `reciprocals` gets what each row must
/// yet be multiplied by. The result is f32 or bf16.
extern Dispatched<void(float factor, Element element, Strided<void> out, In in, Extent extent,
                       float* reciprocals)>
    exponentials;
extern Dispatched<void(float epsilon, Out out, In in, Extent extent)> normalize;
extern Dispatched<void(ops::ReduceKind kind, Out out, In in, Extent extent)> reduce;

/// A Quantize to u8 or a Dequantize from it. Scales and zero points run along the columns if `varies`.
struct Quantisation {
  const float* scales = nullptr;
  const uint8_t* zeros = nullptr;
  bool varies = false;
};

// Columns are dense.
extern Dispatched<void(const Quantisation& how, Strided<uint8_t> out, In in, Extent extent)> quantize;
extern Dispatched<void(const Quantisation& how, Out out, Strided<const uint8_t> in, Extent extent)>
    dequantize;
extern Dispatched<void(const uint8_t* table, Strided<uint8_t> out, Strided<const uint8_t> in, Extent extent)>
    look_up;

/// Strides and columns are in bytes.
extern Dispatched<void(Strided<std::byte> out, Strided<const std::byte> in, Extent extent)> copy_rows;

/// `out[row][column] = in[column][row]`. The columns of both are dense.
extern Dispatched<void(Out out, In in, Extent extent)> transpose;

/// In each row, deals 2 or 3 runs of `extent.columns` elements, `in.column` apart, into one. Strides are in
/// elements of `bytes`, which is 1, 2 or 4.
extern Dispatched<void(int64_t runs, size_t bytes, Strided<void> out, Strided<const void> in, Extent extent)>
    interleave;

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
/// Of f32; or of u8, bf16 or f16, if the Mix takes maxima or single taps of weight 1.
extern Dispatched<void(const Mix& mix, Element element, Strided<void> out, Strided<const void> in,
                       Extent extent)>
    mix_rows;

}  // namespace sluice::cpu::simd
