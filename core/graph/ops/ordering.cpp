#include "core/graph/ops/ordering.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

template <class T>
bool ranks_before(T a, T b, bool largest) {
  if (!largest) std::swap(a, b);
  return a > b || (std::isnan(a) && !std::isnan(b));
}

/// Calls `visit` with the elements in the type that they are computed in.
template <class Visit>
void with_values(const Tensor& tensor, Visit visit) {
  const Tensor wide = tensor.cast(compute_element(tensor.element()));
  switch (wide.element()) {
    case Element::f32: return visit(wide.as<const float>());
    case Element::f64: return visit(wide.as<const double>());
    case Element::i64: return visit(wide.as<const int64_t>());
    default: return visit(wide.as<const uint64_t>());
  }
}

Type with_size(Type type, int64_t axis, int64_t size) {
  type.shape[require_axis(axis, type)] = size;
  return type;
}

}  // namespace

Types TopK::infer(Operands operands) const {
  require_operands(operands, 1);
  const Type& data = operands[0].type;
  const Type values = with_size(data, axis, k);
  if (k < 0 || (data.shape[axis] != kDynamic && k > data.shape[axis]))
    fail("cannot take the best {} on axis {} of {}", k, axis, to_string(data));
  return {values, {Element::i64, values.shape}};
}

// Candidates gather until there are twice as many as wanted; the best then set a bar that most elements fail.
void TopK::evaluate(Tensors inputs, Tensors outputs) const {
  if (outputs[0].count() == 0) return;
  const AroundAxis from(inputs[0].shape(), axis);
  const AroundAxis to(outputs[0].shape(), axis);
  const auto indices = outputs[1].as<int64_t>();
  with_values(inputs[0], [&]<class T>(std::span<const T> values) {
    Ints best;
    for (int64_t line = 0; line < from.lines(); ++line) {
      const T* start = &values[from.line_start(line)];
      const auto at = [&](int64_t index) { return start[index * from.inner]; };
      const std::function<bool(int64_t, int64_t)> before = [&](int64_t a, int64_t b) {
        return ranks_before(at(a), at(b), largest) || (a < b && !ranks_before(at(b), at(a), largest));
      };
      best.clear();
      std::optional<T> bar;
      for (int64_t index = 0; index < from.size; ++index) {
        if (bar && !ranks_before(at(index), *bar, largest)) continue;
        best.push_back(index);
        if (std::ssize(best) < 2 * k) continue;
        std::nth_element(best.begin(), best.begin() + k - 1, best.end(), std::ref(before));
        best.resize(k);
        bar = at(best.back());
      }
      std::sort(best.begin(), best.end(), std::ref(before));
      for (int64_t i = 0; i < k; ++i) {
        const int64_t target = to.line_start(line) + i * to.inner;
        indices[target] = best[i];
        copy_elements(inputs[0], from.line_start(line) + best[i] * from.inner, outputs[0], target);
      }
    }
  });
}

Types ArgReduce::infer(Operands operands) const {
  require_operands(operands, 1);
  const Type result = with_size(operands[0].type, axis, 1);
  require(operands[0].type.shape[axis] != 0, "an empty axis has no best element");
  return {{Element::i64, result.shape}};
}

void ArgReduce::evaluate(Tensors inputs, Tensors outputs) const {
  const AroundAxis around(inputs[0].shape(), axis);
  const auto indices = outputs[0].as<int64_t>();
  with_values(inputs[0], [&]<class T>(std::span<const T> values) {
    for (int64_t line = 0; line < around.lines(); ++line) {
      const T* start = &values[around.line_start(line)];
      T best = *start;
      int64_t where = 0;
      for (int64_t index = 1; index < around.size; ++index) {
        const T value = start[index * around.inner];
        if (last ? ranks_before(best, value, largest) : !ranks_before(value, best, largest)) continue;
        best = value;
        where = index;
      }
      indices[line] = where;
    }
  });
}

Types Cumulate::infer(Operands operands) const {
  require_operands(operands, 1);
  require_axis(axis, operands[0].type);
  return {operands[0].type};
}

void Cumulate::evaluate(Tensors inputs, Tensors outputs) const {
  if (outputs[0].count() == 0) return;
  const AroundAxis around(inputs[0].shape(), axis);
  compute_as(inputs[0].element(), outputs[0], [&]<class T>(T /*tag*/, const Tensor& result) {
    convert(inputs[0], result);
    const auto values = result.as<Wrapping<T>>();
    for (int64_t line = 0; line < around.lines(); ++line) {
      const int64_t start = around.line_start(line);
      Wrapping<T> total = product ? 1 : 0;
      for (int64_t i = 0; i < around.size; ++i) {
        auto& value = values[start + (reverse ? around.size - 1 - i : i) * around.inner];
        const Wrapping<T> next = product ? total * value : total + value;
        value = exclusive ? total : next;
        total = next;
      }
    }
  });
}

Exprs top_k(Expr x, int64_t axis, int64_t k, bool largest) {
  return emit_all(TopK{x.axis(axis), k, largest}, {x});
}

Expr arg_reduce(Expr x, int64_t axis, bool largest, bool last) {
  return emit(ArgReduce{x.axis(axis), largest, last}, {x});
}

Expr cumulative_sum(Expr x, int64_t axis, bool exclusive, bool reverse) {
  return emit(Cumulate{x.axis(axis), false, exclusive, reverse}, {x});
}

}  // namespace sluice::ops
