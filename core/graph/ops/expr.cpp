#include "core/graph/ops/expr.hpp"

#include <algorithm>
#include <limits>

#include "core/graph/ops/dynamic.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

Ints ascending_axes(const Ints& axes, int64_t rank) {
  Ints resolved = resolve_axes(axes, rank);
  std::ranges::sort(resolved);
  return resolved;
}

/// Several sizes may be kDynamic if only axes of size 1 come and go.
Expr reshape_dynamic(Expr x, const Shape& shape) {
  if (shape == x.shape()) return x;
  Ints sources;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) != 1) sources.push_back(axis);
  }
  const auto keeps = [&](int64_t size, int64_t axis) { return size == x.size(axis); };
  Shape kept = shape;
  std::erase(kept, 1);
  if (!std::ranges::equal(kept, sources, keeps)) {
    if (std::ranges::count(shape, kDynamic) > 1)
      fail("cannot reshape {} to {}", to_string(x.type()), to_string(shape));
    return emit(ReshapeTo{shape}, {x, x.with(Tensor::ints(shape))});
  }
  const Expr sizes = shape_of(x);
  Exprs parts;
  for (auto source = sources.begin(); const int64_t size : shape)
    parts.push_back(size == 1 ? x.with(Tensor::ints({1})) : slice(sizes, 0, *source++, 1));
  return emit(ReshapeTo{shape}, {x, concat(parts, 0)});
}

}  // namespace

int64_t Expr::axis(int64_t axis) const { return resolve_axis(axis, rank()); }

Exprs exprs(Graph& graph, const Values& values) {
  Exprs result;
  for (const ValueId value : values) result.emplace_back(graph, value);
  return result;
}

Values ids(const Exprs& values) {
  Values result;
  for (const Expr value : values) {
    require(static_cast<bool>(value), "an operand is missing");
    result.push_back(value.id());
  }
  return result;
}

Exprs emit_all(const Op& op, const Exprs& operands) {
  require(!operands.empty(), "{} has no operands", op.name());
  Values inputs = ids(operands);
  Graph& graph = operands.front().graph();
  return exprs(graph, graph.add_node(op, std::move(inputs)));
}

Expr emit(const Op& op, const Exprs& operands) { return emit_all(op, operands).front(); }

int64_t resolve_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "there is no axis {} among {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints resolve_axes(Ints axes, int64_t rank) {
  require(axes.size() <= kMaxRank, "{} axes are named; the limit is {}", axes.size(), kMaxRank);
  for (int64_t& axis : axes) axis = resolve_axis(axis, rank);
  for (const int64_t axis : axes)
    require(std::ranges::count(axes, axis) == 1, "axis {} is named twice", axis);
  return axes;
}

Ints counting(int64_t begin, int64_t end) {
  require(end - begin <= kMaxExtent / 2, "a range of {} numbers is absurdly large", end - begin);
  Ints numbers;
  for (int64_t number = begin; number < end; ++number) numbers.push_back(number);
  return numbers;
}

Expr unary(UnaryKind kind, Expr x, float alpha, float beta) { return emit(Unary{kind, alpha, beta}, {x}); }
Expr binary(BinaryKind kind, Expr a, Expr b) { return emit(Binary{kind}, {a, b}); }
Expr select(Expr condition, Expr if_true, Expr if_false) {
  return emit(Select{}, {condition, if_true, if_false});
}
Expr cast(Expr x, Element element) { return x.element() == element ? x : emit(Cast{element}, {x}); }

Expr clamp(Expr x, Expr low, Expr high) {
  const auto is_fixed = [](Expr bound) { return !bound || (bound.constant() && bound.type().count() == 1); };
  if (is_float(x.element()) && x.element() != Element::f64 && is_fixed(low) && is_fixed(high)) {
    return unary(UnaryKind::clip, x, low ? low.constant().to_floats()[0] : -kInfinity,
                 high ? high.constant().to_floats()[0] : kInfinity);
  }
  if (low) x = binary(BinaryKind::max, x, low);
  return high ? binary(BinaryKind::min, x, high) : x;
}

Expr relu(Expr x) {
  return is_float(x.element()) ? unary(UnaryKind::clip, x, 0, kInfinity) : clamp(x, x.scalar(0), {});
}

Expr shape_of(Expr x) { return x.is_static() ? x.with(Tensor::ints(x.shape())) : emit(ShapeOf{}, {x}); }

Expr reshape(Expr x, Shape shape) {
  if (!x.is_static() && !is_static(shape)) return reshape_dynamic(x, shape);
  if (const auto rest = std::ranges::find(shape, -1); rest != shape.end()) {
    *rest = 1;
    const int64_t others = element_count(shape);
    *rest = -1;
    if (others == 0 || x.type().count() % others != 0) {
      fail("cannot reshape {} to {}", to_string(x.type()), to_string(shape));
    }
    *rest = x.type().count() / others;
  }
  return shape == x.shape() ? x : emit(Reshape{shape}, {x});
}

Expr unsqueeze(Expr x, const Ints& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : ascending_axes(axes, x.rank() + std::ssize(axes)))
    shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Expr squeeze(Expr x, const Ints& axes) {
  Shape shape = x.shape();
  int64_t removed = 0;
  for (const int64_t axis : ascending_axes(axes, x.rank())) {
    if (!may_equal(x.size(axis), 1)) fail("cannot drop axis {} of {}", axis, to_string(x.type()));
    shape.erase(shape.begin() + axis - removed++);
  }
  return reshape(x, shape);
}

Expr along_axis(Expr vector, int64_t axis, int64_t rank) {
  axis = resolve_axis(axis, rank);
  Shape shape(rank, 1);
  shape[axis] = -1;
  return reshape(vector, shape);
}

Expr transpose(Expr x, const Ints& order) {
  return order == counting(0, x.rank()) ? x : emit(Transpose{resolve_axes(order, x.rank())}, {x});
}

Expr swap_axes(Expr x, int64_t a, int64_t b) {
  Ints order = counting(0, x.rank());
  std::swap(order[x.axis(a)], order[x.axis(b)]);
  return transpose(x, order);
}

Expr broadcast(Expr x, const Shape& shape) {
  return x.is_static() && shape == x.shape() ? x : emit(Broadcast{shape}, {x});
}

Expr concat(const Exprs& parts, int64_t axis) {
  require(!ids(parts).empty(), "there is nothing to join");
  return parts.size() == 1 ? parts[0] : emit(Concat{parts[0].axis(axis)}, parts);
}

Expr slice(Expr x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  axis = x.axis(axis);
  if (start == 0 && step == 1 && count == x.size(axis)) return x;
  if (!x.is_static()) {
    const auto sane = [](int64_t number) { return number >= 0 && number <= kMaxExtent; };
    require(sane(start) && sane(count) && sane(std::abs(std::max(step, -INT64_MAX))),
            "cannot take {} elements from {}", count, start);
    const int64_t end = start + count * step;
    return emit(SliceBetween{axis, step},
                {x, x.with(Tensor::ints({start})), x.with(Tensor::ints({end < 0 ? -INT64_MAX : end}))});
  }
  Slice op{Ints(x.rank(), 0), Ints(x.rank(), 1), x.shape()};
  op.starts[axis] = start;
  op.steps[axis] = step;
  op.sizes[axis] = count;
  return emit(op, {x});
}

Expr pad(Expr x, const Ints& before, const Ints& after) {
  const Ints none(x.rank(), 0);
  return before == none && after == none ? x : emit(Pad{before, after}, {x, x.scalar(0)});
}

Expr reduce(ReduceKind kind, Expr x, const Ints& axes) {
  return axes.empty() ? x : emit(Reduce{kind, ascending_axes(axes, x.rank())}, {x});
}

Expr matmul(Expr a, Expr b) {
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});
  return emit(MatMul{}, {a, b});
}

}  // namespace sluice::ops
