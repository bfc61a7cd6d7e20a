#include <algorithm>

#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
using BinaryRows = void (*)(Out, In, In, Extent);

namespace {

using ops::BinaryKind;
using ops::UnaryKind;

HWY_INLINE Vec hard_sigmoid_of(Vec x, Vec alpha, Vec beta) {
  return clamp(hn::MulAdd(x, alpha, beta), splat(0), splat(1));
}

HWY_INLINE Vec exp_of(Vec x) {
  // Taking out a factor of exp(8) keeps the power of two representable until the result itself overflows.
  const Vec high = hn::IfThenElseZero(x > splat(80), splat(8));
  const Vec value = bounded_exp(clamp(x - high, splat(-100), splat(88)));
  return hn::IfThenElse(x > splat(80), value * splat(2980.95799F), value);
}

/// 1 - erf(|x|) to 1.5e-7, by Abramowitz and Stegun's formula 7.1.26.
HWY_INLINE Vec erf_tail(Vec x) {
  const Vec t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1));
  Vec p = hn::MulAdd(splat(1.061405429F), t, splat(-1.453152027F));
  p = hn::MulAdd(p, t, splat(1.421413741F));
  p = hn::MulAdd(p, t, splat(-0.284496736F));
  p = hn::MulAdd(p, t, splat(0.254829592F));
  return p * t * bounded_exp(hn::Neg(x * x));
}

HWY_INLINE Vec erf_of(Vec x) {
  constexpr float kSlope = 1.12837917F;  // 2 / sqrt(pi)
  return hn::IfThenElse(hn::Abs(x) < splat(0.25F),
                        odd_series(x, kSlope, -kSlope / 3, kSlope / 10, -kSlope / 42),
                        hn::CopySign(splat(1) - erf_tail(x), x));
}

template <UnaryKind kKind>
HWY_INLINE Vec apply(Vec x, Vec alpha, Vec beta) {
  using enum UnaryKind;
  if constexpr (kKind == clip) return clamp(x, alpha, beta);
  if constexpr (kKind == leaky_relu) return leak(x, alpha);
  if constexpr (kKind == sigmoid) return splat(1) / one_plus_exp(x, -1);
  if constexpr (kKind == silu) return x / one_plus_exp(x, -1, false);
  if constexpr (kKind == hard_sigmoid) return hard_sigmoid_of(x, alpha, beta);
  if constexpr (kKind == hard_swish) return x * hard_sigmoid_of(x, alpha, beta);
  if constexpr (kKind == gelu) {
    const Vec below = splat(0.5F) * erf_tail(x * splat(0.707106781F));
    return x * hn::IfThenElse(x < splat(0), below, splat(1) - below);
  }
  if constexpr (kKind == elu)
    return beta * hn::IfThenElse(x < splat(0), alpha * (bounded_exp(x) - splat(1)), x);
  if constexpr (kKind == tanh) return tanh_of(x);
  if constexpr (kKind == erf) return erf_of(x);
  if constexpr (kKind == exp) return exp_of(x);
  if constexpr (kKind == sqrt) return hn::Sqrt(x);
  if constexpr (kKind == reciprocal) return splat(1) / x;
  if constexpr (kKind == neg) return hn::Neg(x);
  if constexpr (kKind == abs) return hn::Abs(x);
  if constexpr (kKind == floor) return hn::Floor(x);
  if constexpr (kKind == round) return hn::Round(x);
}

template <BinaryKind kKind>
HWY_INLINE Vec combine(Vec a, Vec b) {
  using enum BinaryKind;
  if constexpr (kKind == add) return a + b;
  if constexpr (kKind == sub) return a - b;
  if constexpr (kKind == mul) return a * b;
  if constexpr (kKind == div) return a / b;
  if constexpr (kKind == min) return min_or_nan(a, b);
  if constexpr (kKind == max) return max_or_nan(a, b);
  if constexpr (kKind == prelu) return hn::IfThenElse(a < splat(0), a * b, a);
}

template <UnaryKind kKind>
void unary_rows(const ops::Unary& op, Out out, In in, Extent extent) {
  // Long functions are bound by latency unless several vectors are in flight.
  constexpr int64_t kGroup = kLanes > 1 ? 4 : 1;
  const Vec alpha = splat(op.alpha);
  const Vec beta = splat(op.beta);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* from = in.data + row * in.row;
    float* to = out.data + row * out.row;
    int64_t left = extent.columns;
    for (; left >= kGroup * kLanes; left -= kGroup * kLanes, from += kGroup * kLanes, to += kGroup * kLanes) {
      Vec values[kGroup];
      SLUICE_UNROLL for (int i = 0; i < kGroup; ++i) values[i] =
          apply<kKind>(load(from + i * kLanes), alpha, beta);
      SLUICE_UNROLL for (int i = 0; i < kGroup; ++i) store(values[i], to + i * kLanes);
    }
    for (; kLanes > 1 && left > 0; left -= kLanes, from += kLanes, to += kLanes) {
      const Vec value = apply<kKind>(left >= kLanes ? load(from) : load_part(from, left), alpha, beta);
      left >= kLanes ? store(value, to) : store_part(value, to, left);
    }
  }
}

template <BinaryKind kKind>
void binary_rows(Out out, In a, In b, Extent extent) {
  HWY_ALIGN float repeated[2][kLanes];
  const auto row_of = [&](const In& in, int64_t row, float* buffer) {
    const float* data = in.data + row * in.row;
    if (in.column != 0) return data;
    std::fill_n(buffer, kLanes, *data);
    return static_cast<const float*>(buffer);
  };
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* x = row_of(a, row, repeated[0]);
    const float* y = row_of(b, row, repeated[1]);
    float* to = out.data + row * out.row;
    int64_t left = extent.columns;
    for (; left >= kLanes; left -= kLanes, x += a.column * kLanes, y += b.column * kLanes, to += kLanes) {
      store(combine<kKind>(load(x), load(y)), to);
    }
    if (left > 0) store_part(combine<kKind>(load_part(x, left), load_part(y, left)), to, left);
  }
}

template <UnaryKind... kKinds>
UnaryRows find_among(UnaryKind kind) {
  UnaryRows found = nullptr;
  ((found = kind == kKinds ? unary_rows<kKinds> : found), ...);
  return found;
}

template <BinaryKind... kKinds>
BinaryRows find_among(BinaryKind kind) {
  BinaryRows found = nullptr;
  ((found = kind == kKinds ? binary_rows<kKinds> : found), ...);
  return found;
}

}  // namespace

UnaryRows find_unary(UnaryKind kind) {
  using enum UnaryKind;
  return find_among<clip, leaky_relu, sigmoid, silu, hard_sigmoid, hard_swish, gelu, elu, tanh, erf, exp,
                    sqrt, reciprocal, neg, abs, floor, round>(kind);
}

BinaryRows find_binary(BinaryKind kind) {
  using enum BinaryKind;
  return find_among<add, sub, mul, div, min, max, prelu>(kind);
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::cpu::simd {
namespace {

constexpr int64_t kStaged = 512;
constexpr int64_t kNarrow = 4;

/// One long row instead of many, where no tensor has gaps between its rows.
template <class... Tensors>
Extent flattened(Extent extent, const Tensors&... tensors) {
  const bool joins = ((tensors.row == tensors.column * extent.columns) && ...);
  return joins ? Extent{1, extent.rows * extent.columns} : extent;
}

/// A few whole rows, or a piece of one, which is copied to and from dense buffers.
struct Piece {
  int64_t row;
  int64_t column;
  Extent extent;

  /// Runs along whichever side is longer.
  static void copy(Out to, In from, Extent size) {
    if (to.column == 1 && from.row == 1 && from.column > 1)
      return transpose(to, {from.data, from.column}, size);
    if (size.columns < size.rows) {
      std::swap(to.row, to.column);
      std::swap(from.row, from.column);
      std::swap(size.rows, size.columns);
    }
    for (int64_t r = 0; r < size.rows; ++r, to.data += to.row, from.data += from.row) {
#pragma GCC unroll 4
      for (int64_t c = 0; c < size.columns; ++c) to.data[c * to.column] = from.data[c * from.column];
    }
  }

  template <class T>
  [[nodiscard]] Strided<T> within(const Strided<T>& whole) const {
    return {whole.data + row * whole.row + column * whole.column, whole.row, whole.column};
  }

  template <class T>
  [[nodiscard]] bool is_dense(const Strided<T>& whole) const {
    return (whole.column == 1 || extent.columns == 1) && (whole.row == extent.columns || extent.rows == 1);
  }

  /// Rows that repeat are still in the buffer from the piece before.
  [[nodiscard]] In gather(const In& in, float* buffer) const {
    if (in.row == 0 && in.column == 0) return in;
    if (is_dense(in)) return {within(in).data};
    if (in.row != 0 || row == 0 || extent.rows == 1) copy({buffer, extent.columns}, within(in), extent);
    return {buffer};
  }
};

/// For strided or very narrow rows: `compute(piece, result, extent)` works on dense copies.
template <class Compute>
void staged(const Out& out, Extent extent, const Compute& compute) {
  const int64_t columns = std::min(extent.columns, kStaged);
  const int64_t rows = kStaged / columns;
  float result[kStaged];
  for (int64_t row = 0; row < extent.rows; row += rows) {
    for (int64_t column = 0; column < extent.columns; column += columns) {
      const Piece piece{
          row, column, {std::min(rows, extent.rows - row), std::min(columns, extent.columns - column)}};
      const bool direct = piece.is_dense(out);
      compute(piece, Out{direct ? piece.within(out).data : result},
              Extent{1, piece.extent.rows * piece.extent.columns});
      if (!direct) Piece::copy(piece.within(out), {result, piece.extent.columns}, piece.extent);
    }
  }
}

}  // namespace

HWY_EXPORT(find_unary);
HWY_EXPORT(find_binary);

bool has_unary(ops::UnaryKind kind) { return HWY_DYNAMIC_DISPATCH(find_unary)(kind) != nullptr; }
bool has_binary(ops::BinaryKind kind) { return HWY_DYNAMIC_DISPATCH(find_binary)(kind) != nullptr; }

void unary(const ops::Unary& op, Out out, In in, Extent extent) {
  const auto rows = HWY_DYNAMIC_DISPATCH(find_unary)(op.kind);
  extent = flattened(extent, out, in);
  if (out.column == 1 && in.column == 1 && extent.columns > kNarrow) return rows(op, out, in, extent);
  float first[kStaged];
  staged(out, extent, [&](const Piece& piece, Out result, Extent flat) {
    rows(op, result, piece.gather(in, first), flat);
  });
}

void binary(ops::BinaryKind kind, Out out, In a, In b, Extent extent) {
  const auto rows = HWY_DYNAMIC_DISPATCH(find_binary)(kind);
  const auto direct = [](const In& in) { return in.column == 0 || in.column == 1; };
  extent = flattened(extent, out, a, b);
  if (out.column == 1 && direct(a) && direct(b) && extent.columns > kNarrow) return rows(out, a, b, extent);
  float first[kStaged];
  float second[kStaged];
  staged(out, extent, [&](const Piece& piece, Out result, Extent flat) {
    rows(result, piece.gather(a, first), piece.gather(b, second), flat);
  });
}

}  // namespace sluice::cpu::simd
#endif
