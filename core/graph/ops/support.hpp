#pragma once

#include <array>

#include "core/base/error.hpp"
#include "core/graph/op.hpp"

// What the ops' type checks and reference evaluations share.

namespace sluice::ops {

/// Bounds every attribute that is a size, step or amount, so that arithmetic on two of them cannot overflow.
inline constexpr int64_t kMaxExtent = kMaxTensorBytes / 4;

void require_operands(Operands operands, size_t count);
void require_same_element(const Type& a, const Type& b);
void require_float(const Type& type);
void require_integer(const Type& type);
/// Returns the axis as an index.
size_t require_axis(int64_t axis, const Type& type);

/// Whether two sizes are equal, or may turn out to be.
constexpr bool may_equal(int64_t a, int64_t b) { return a == b || a == kDynamic || b == kDynamic; }

/// NumPy's rule. Fails if the shapes do not fit.
Shape broadcast_shapes(const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);
/// The strides that read a dense tensor of shape `from` as if it had shape `to`.
Ints broadcast_strides(const Shape& from, const Shape& to);
/// The part of an operand of shape `from` that is broadcast over `output`.
Region broadcast_region(const Shape& from, const Region& output);

/// The sizes on axes [begin, end).
Shape axes_between(const Shape& shape, size_t begin, size_t end = kMaxRank);
Shape joined(Shape first, const Shape& second);

/// A dense tensor seen as [outer, size, inner] around one axis.
struct AroundAxis {
  AroundAxis(const Shape& shape, int64_t axis);
  /// The lines that run along the axis, whose elements are `inner` apart.
  [[nodiscard]] int64_t lines() const { return outer * inner; }
  [[nodiscard]] int64_t line_start(int64_t line) const { return line / inner * size * inner + line % inner; }

  int64_t outer;
  int64_t size;
  int64_t inner;
};

/// Walks an index space in row-major order, a row at a time, through up to three strided views. Rows are
/// as long as the strides allow: `for (Rows rows(...); rows; rows.next())`.
class Rows {
 public:
  using PerView = std::array<int64_t, 3>;

  Rows(const Shape& shape, const std::vector<Ints>& strides);
  explicit operator bool() const { return !done_; }
  void next();

  int64_t length = 1;
  PerView start{};
  PerView step{};

 private:
  struct Axis {
    int64_t size;
    PerView strides;
    int64_t index;
  };
  std::vector<Axis> outer_;
  bool done_ = false;
};

/// Calls `visit(i, j)` for each element of `shape` in row-major order, with its indices in two dense tensors
/// of shapes `a` and `b` that are broadcast to it.
template <class Visit>
void each_broadcast(const Shape& shape, const Shape& a, const Shape& b, Visit visit) {
  for (Rows rows(shape, {broadcast_strides(a, shape), broadcast_strides(b, shape)}); rows; rows.next()) {
    for (int64_t i = 0; i < rows.length; ++i)
      visit(rows.start[0] + i * rows.step[0], rows.start[1] + i * rows.step[1]);
  }
}

/// Where a block lies in a tensor, in elements.
struct Placement {
  int64_t offset = 0;
  Ints strides;
};

void copy_block(const Shape& shape, const Tensor& from, const Placement& source, const Tensor& to,
                const Placement& target);
void copy_elements(const Tensor& from, int64_t source, const Tensor& to, int64_t target, int64_t count = 1);
/// Slice i of `to` along the axis becomes slice `sources[i]` of `from`; a negative source leaves it alone.
void copy_slices(const Tensor& from, int64_t axis, const Ints& sources, const Tensor& to);

/// Arithmetic runs in one of four types: f32, f64, i64 and u64. This is the one that holds `element`.
Element compute_element(Element element);

/// Calls `compute(T{}, result)`, where T holds `element` and `result` is a tensor of T shaped as `output`,
/// then converts the result into `output`.
template <class Compute>
void compute_as(Element element, const Tensor& output, Compute compute) {
  const Element wide = compute_element(element);
  const Tensor result = wide == output.element() ? output : Tensor({wide, output.shape()});
  switch (wide) {
    case Element::f32: compute(float{}, result); break;
    case Element::f64: compute(double{}, result); break;
    case Element::i64: compute(int64_t{}, result); break;
    default: compute(uint64_t{}, result); break;
  }
  convert(result, output);
}

/// Signed sums and products are taken in this type, where they wrap instead of overflowing.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

/// `target[i * target_step] += factor * source[i * source_step]` for i < count.
template <class T>
void add_scaled(T* __restrict target, int64_t target_step, const T* __restrict source, int64_t source_step,
                T factor, int64_t count) {
  constexpr int64_t kBlock = 8;  // a fixed count lets the compiler use vectors at -O2
  int64_t i = 0;
  for (; target_step == 1 && source_step == 1 && i + kBlock <= count; i += kBlock) {
#pragma GCC unroll 8
    for (int64_t j = 0; j < kBlock; ++j) target[i + j] += factor * source[i + j];
  }
  for (; i < count; ++i) target[i * target_step] += factor * source[i * source_step];
}

/// The data of a tensor of doubles, which is how the ops that are rarely hot compute.
class Doubles {
 public:
  explicit Doubles(const Tensor& tensor) : tensor_(tensor.cast(Element::f64)) {}
  /// Zeros.
  explicit Doubles(const Shape& shape) : tensor_({Element::f64, shape}) {}
  double& operator[](int64_t index) const { return reinterpret_cast<double*>(tensor_.data())[index]; }
  void store(const Tensor& output) const { convert(tensor_, output); }

 private:
  Tensor tensor_;
};

}  // namespace sluice::ops
