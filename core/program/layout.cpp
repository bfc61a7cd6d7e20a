#include "core/program/layout.hpp"

#include <algorithm>
#include <numeric>

#include "core/graph/ops/movement.hpp"

namespace sluice {
namespace {

Ints without_unit_axes(const Shape& shape, Ints axes) {
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

}  // namespace

Ints plain_order(size_t rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Ints strides_for(const Shape& shape, const Ints& order) {
  Ints strides(shape.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(shape[order[i]], 1);
  }
  return strides;
}

Ints order_of(const Shape& shape, const Ints& strides) {
  Ints order = plain_order(shape.size());
  // An axis of size 1 shares its stride with the axis just outside it.
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return std::pair(std::abs(strides[a]), shape[a] > 1) > std::pair(std::abs(strides[b]), shape[b] > 1);
  });
  return order;
}

bool same_strides(const Shape& shape, const Ints& a, const Ints& b) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && a[axis] != b[axis]) return false;
  }
  return true;
}

bool same_order(const Shape& shape, const Ints& a, const Ints& b) {
  return without_unit_axes(shape, order_of(shape, a)) == without_unit_axes(shape, order_of(shape, b));
}

std::optional<Ints> reshaped_strides(const Shape& from, const Ints& strides, const Shape& to) {
  if (element_count(from) == 0) return dense_strides(to);
  // From the inside out, each new axis is cut from a run of old axes, which must join without a gap.
  Ints result(to.size());
  size_t next = from.size();
  int64_t run = 1;
  int64_t stride = 1;
  for (size_t axis = to.size(); axis-- > 0;) {
    while (run % to[axis] != 0) {
      if (from[--next] == 1) continue;
      if (run == 1) stride = strides[next];
      if (strides[next] != stride * run) return std::nullopt;
      run *= from[next];
    }
    result[axis] = stride;
    stride *= to[axis];
    run /= to[axis];
  }
  return result;
}

Ints broadcast_strides(const Shape& from, const Ints& strides, const Shape& to) {
  Ints result(to.size(), 0);
  const size_t added = to.size() - from.size();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == to[added + axis]) result[added + axis] = strides[axis];
  }
  return result;
}

bool is_view_op(const Op& op) {
  return op.as<ops::Reshape>() != nullptr || op.as<ops::Transpose>() != nullptr ||
         op.as<ops::Slice>() != nullptr || op.as<ops::Broadcast>() != nullptr;
}

std::optional<Placement> view_result(const Op& op, const Shape& shape, const Placement& operand) {
  Placement result = operand;
  if (const auto* reshape = op.as<ops::Reshape>()) {
    auto strides = reshaped_strides(shape, operand.strides, reshape->shape);
    if (!strides) return std::nullopt;
    result.strides = std::move(*strides);
  } else if (const auto* transpose = op.as<ops::Transpose>()) {
    for (size_t axis = 0; axis < shape.size(); ++axis)
      result.strides[axis] = operand.strides[transpose->order[axis]];
  } else if (const auto* slice = op.as<ops::Slice>()) {
    if (element_count(slice->sizes) == 0) return result;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      result.offset += slice->starts[axis] * operand.strides[axis];
      if (slice->sizes[axis] > 1) result.strides[axis] *= slice->steps[axis];
    }
  } else {
    result.strides = broadcast_strides(shape, operand.strides, op.as<ops::Broadcast>()->shape);
  }
  return result;
}

std::optional<Placement> view_operand(const Op& op, const Shape& shape, const Placement& result) {
  if (const auto* reshape = op.as<ops::Reshape>()) {
    auto strides = reshaped_strides(reshape->shape, result.strides, shape);
    if (strides) return Placement{result.offset, std::move(*strides)};
  } else if (const auto* transpose = op.as<ops::Transpose>()) {
    Placement operand = result;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      operand.strides[transpose->order[axis]] = result.strides[axis];
    return operand;
  }
  return std::nullopt;
}

bool Port::accepts(const Shape& shape, const Ints& strides) const {
  if (element_count(shape) == 0) return true;
  int64_t stride = 1;
  for (size_t i = dense_axes.size(); i-- > 0;) {
    const int64_t axis = dense_axes[i];
    if (shape[axis] > 1 && strides[axis] != stride) return false;
    stride *= shape[axis];
  }
  return true;
}

Ints Port::adapt(Ints order) const {
  for (const int64_t axis : dense_axes) std::erase(order, axis);
  order.insert(order.end(), dense_axes.begin(), dense_axes.end());
  return order;
}

}  // namespace sluice
