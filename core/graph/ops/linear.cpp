#include "core/graph/ops/linear.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

Shape leading_axes(const Shape& shape) { return axes_between(shape, 0, shape.size() - 2); }

template <class T>
void multiply(const Tensor& a, const Tensor& b, const Tensor& result) {
  const Shape batch = leading_axes(result.shape());
  const int64_t height = result.shape()[batch.size()];
  const int64_t width = result.shape().back();
  const int64_t depth = a.shape().back();
  std::ranges::fill(result.as<T>(), T{});
  T* out = result.as<T>().data();
  each_broadcast(batch, leading_axes(a.shape()), leading_axes(b.shape()), [&](int64_t i, int64_t j) {
    const T* left = a.as<T>().data() + i * height * depth;
    const T* right = b.as<T>().data() + j * depth * width;
    for (int64_t y = 0; y < height; ++y, out += width) {
      for (int64_t k = 0; k < depth; ++k) add_scaled(out, 1, right + k * width, 1, *left++, width);
    }
  });
}

/// What a reduction of nothing gives: for max and min, the limits of the element type itself.
template <class T>
T identity_of(ReduceKind kind, Element element) {
  if (kind != ReduceKind::max && kind != ReduceKind::min) return kind == ReduceKind::product ? 1 : 0;
  const bool lowest = kind == ReduceKind::max;
  if constexpr (std::is_floating_point_v<T>) {
    return lowest ? -std::numeric_limits<T>::infinity() : std::numeric_limits<T>::infinity();
  } else {
    const bool is_signed = name_of(element).starts_with('i');
    const uint64_t highest = UINT64_MAX >> (64 - 8 * size_of(element) + (is_signed ? 1 : 0));
    return static_cast<T>(!lowest ? highest : is_signed ? ~highest : 0);
  }
}

template <class T>
T accumulate(ReduceKind kind, T total, T x) {
  switch (kind) {
    case ReduceKind::max: return std::isnan(x) ? x : std::max(total, x);
    case ReduceKind::min: return std::isnan(x) ? x : std::min(total, x);
    case ReduceKind::product: return static_cast<T>(static_cast<Wrapping<T>>(total) * x);
    default: return static_cast<T>(static_cast<Wrapping<T>>(total) + x);
  }
}

}  // namespace

Types MatMul::infer(Operands operands) const {
  require(operands.size() >= 2, "MatMul needs two operands");
  const Type& a = operands[0].type;
  const Type& b = operands[1].type;
  require_same_element(a, b);
  if (a.rank() < 2 || b.rank() < 2 || !may_equal(a.shape.back(), b.shape[b.rank() - 2])) {
    fail("cannot multiply the matrices {} and {}", to_string(a), to_string(b));
  }
  const Type result{a.element, joined(broadcast_shapes(leading_axes(a.shape), leading_axes(b.shape)),
                                      {a.shape[a.rank() - 2], b.shape.back()})};
  check_epilogue(epilogue, operands.subspan(2), result);
  return {result};
}

void MatMul::evaluate(Tensors inputs, Tensors outputs) const {
  if (outputs[0].count() == 0) return;
  compute_as(outputs[0].element(), outputs[0], [&]<class T>(T /*tag*/, const Tensor& result) {
    multiply<Wrapping<T>>(inputs[0].cast(result.element()), inputs[1].cast(result.element()), result);
  });
  apply_epilogue(epilogue, inputs.subspan(2), outputs[0]);
}

Types Reduce::infer(Operands operands) const {
  require_operands(operands, 1);
  require(std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end(), "the axes must ascend");
  Type result = operands[0].type;
  for (const int64_t axis : axes) result.shape[require_axis(axis, operands[0].type)] = 1;
  return {result};
}

void Reduce::evaluate(Tensors inputs, Tensors outputs) const {
  const Element element = inputs[0].element();
  // Doubles keep a long sum accurate.
  compute_as(is_float(element) ? Element::f64 : element, outputs[0], [&]<class T>(T, const Tensor& result) {
    const Tensor data = inputs[0].cast(result.element());
    const auto totals = result.as<T>();
    std::ranges::fill(totals, identity_of<T>(kind, element));
    const T* values = data.as<T>().data();
    each_broadcast(data.shape(), result.shape(), data.shape(),
                   [&](int64_t i, int64_t j) { totals[i] = accumulate(kind, totals[i], values[j]); });
    if (kind != ReduceKind::mean || totals.empty()) return;
    const int64_t each = data.count() / result.count();
    const auto count = static_cast<T>(each);
    if (count == 0 && std::is_integral_v<T>) return;
    for (T& total : totals) total /= count;
  });
}

Types Softmax::infer(Operands operands) const {
  require_operands(operands, 1);
  require_float(operands[0].type);
  require_axis(axis, operands[0].type);
  return {operands[0].type};
}

void Softmax::evaluate(Tensors inputs, Tensors outputs) const {
  const AroundAxis around(inputs[0].shape(), axis);
  const Doubles x(inputs[0]);
  const Doubles y(outputs[0].shape());
  for (int64_t line = 0; line < around.lines(); ++line) {
    const int64_t begin = around.line_start(line);
    const int64_t end = begin + around.size * around.inner;
    double peak = -std::numeric_limits<double>::infinity();
    for (int64_t i = begin; i < end; i += around.inner) peak = std::max(peak, x[i]);
    double sum = 0;
    for (int64_t i = begin; i < end; i += around.inner) {
      y[i] = std::exp(x[i] - peak);
      sum += y[i];
    }
    for (int64_t i = begin; i < end; i += around.inner) {
      y[i] = logarithm ? x[i] - peak - std::log(sum) : y[i] / sum;
    }
  }
  y.store(outputs[0]);
}

Types Normalize::infer(Operands operands) const {
  require(!operands.empty(), "Normalize needs an operand");
  const Type& data = operands[0].type;
  require_float(data);
  require_axis(first_axis, data);
  check_epilogue(epilogue, operands.subspan(1), data);
  return {data};
}

void Normalize::evaluate(Tensors inputs, Tensors outputs) const {
  const int64_t count = inputs[0].count();
  const int64_t size = element_count(axes_between(inputs[0].shape(), first_axis));
  const Doubles x(inputs[0]);
  const Doubles y(outputs[0].shape());
  for (int64_t begin = 0; begin < count; begin += size) {
    const int64_t end = begin + size;
    double sum = 0;
    for (int64_t i = begin; i < end; ++i) sum += x[i];
    const double mean = sum / static_cast<double>(size);
    double squares = 0;
    for (int64_t i = begin; i < end; ++i) squares += (x[i] - mean) * (x[i] - mean);
    const double deviation = std::sqrt(squares / static_cast<double>(size) + epsilon);
    for (int64_t i = begin; i < end; ++i) y[i] = (x[i] - mean) / deviation;
  }
  y.store(outputs[0]);
  apply_epilogue(epilogue, inputs.subspan(1), outputs[0]);
}

}  // namespace sluice::ops
