#include "core/graph/ops/movement.hpp"

#include <algorithm>

#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

void fill_from(const Tensor& input, const Placement& source, const Tensor& output) {
  copy_block(output.shape(), input, source, output, {0, dense_strides(output.shape())});
}

int64_t wrapped(int64_t index, int64_t period) { return (index % period + period) % period; }

/// Which of `size` elements stands at an `index` outside them.
int64_t pad_source(PadMode mode, int64_t index, int64_t size) {
  switch (mode) {
    case PadMode::constant:
    case PadMode::edge: break;
    case PadMode::wrap: return wrapped(index, size);
    case PadMode::reflect: {
      const int64_t period = std::max<int64_t>(2 * size - 2, 1);
      return std::min(wrapped(index, period), wrapped(-index, period));
    }
    case PadMode::symmetric: return std::min(wrapped(index, 2 * size), wrapped(-index - 1, 2 * size));
  }
  return index < 0 ? 0 : size - 1;
}

/// What is left of an axis once negative amounts have cropped it.
int64_t cropped(int64_t size, int64_t before, int64_t after) {
  return size + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
}

}  // namespace

Types Reshape::infer(Operands operands) const {
  require_operands(operands, 1);
  const Type& data = operands[0].type;
  const int64_t count = element_count(shape);
  if (data.is_static() && data.count() != count) {
    fail("cannot reshape {} to {}", to_string(data), to_string(shape));
  }
  return {{data.element, shape}};
}

void Reshape::evaluate(Tensors inputs, Tensors outputs) const { convert(inputs[0], outputs[0]); }

Types Transpose::infer(Operands operands) const {
  require_operands(operands, 1);
  const Type& data = operands[0].type;
  Type result{data.element, {}};
  for (const int64_t axis : order) {
    if (order.size() != data.rank() || std::count(order.begin(), order.end(), axis) != 1) break;
    result.shape.push_back(data.shape[require_axis(axis, data)]);
  }
  require(result.rank() == data.rank() && order.size() == data.rank(),
          "the order must name each of the {} axes once", data.rank());
  return {result};
}

void Transpose::evaluate(Tensors inputs, Tensors outputs) const {
  const Ints strides = dense_strides(inputs[0].shape());
  Placement source;
  for (const int64_t axis : order) source.strides.push_back(strides[axis]);
  fill_from(inputs[0], source, outputs[0]);
}

Types Slice::infer(Operands operands) const {
  require_operands(operands, 1);
  const Type& data = operands[0].type;
  require(data.is_static(), "Slice needs a static operand");
  require(starts.size() == data.rank() && steps.size() == data.rank() && sizes.size() == data.rank(),
          "a slice needs one start, step and size for each of {} axes", data.rank());
  for (size_t axis = 0; axis < data.rank(); ++axis) {
    const int64_t extent = data.shape[axis];
    const auto inside = [&](int64_t index) { return index >= 0 && index < extent; };
    const bool sane = steps[axis] != 0 && steps[axis] >= -kMaxExtent && steps[axis] <= kMaxExtent &&
                      sizes[axis] >= 0 && sizes[axis] <= extent && starts[axis] >= 0 &&
                      starts[axis] <= extent;
    require(sane && (sizes[axis] == 0 ||
                     (inside(starts[axis]) && inside(starts[axis] + (sizes[axis] - 1) * steps[axis]))),
            "{} elements from {} in steps of {} do not fit axis {} of size {}", sizes[axis], starts[axis],
            steps[axis], axis, extent);
  }
  return {{data.element, sizes}};
}

void Slice::evaluate(Tensors inputs, Tensors outputs) const {
  Placement source{0, dense_strides(inputs[0].shape())};
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    source.offset += starts[axis] * source.strides[axis];
    source.strides[axis] *= steps[axis];
  }
  fill_from(inputs[0], source, outputs[0]);
}

Types Concat::infer(Operands operands) const {
  require(!operands.empty(), "there is nothing to join");
  Type result = operands[0].type;
  const size_t along = require_axis(axis, result);
  for (const Operand& operand : operands.subspan(1)) {
    require_same_element(result, operand.type);
    bool fits = operand.type.rank() == result.rank();
    for (size_t i = 0; fits && i < result.rank(); ++i) {
      const int64_t added = operand.type.shape[i];
      int64_t& size = result.shape[i];
      if (i == along) {
        size = size == kDynamic || added == kDynamic ? kDynamic : size + added;
      } else {
        fits = may_equal(size, added);
        size = std::max(size, added);
      }
    }
    if (!fits) {
      fail("cannot join {} and {} on axis {}", to_string(operands[0].type), to_string(operand.type), axis);
    }
  }
  return {result};
}

void Concat::evaluate(Tensors inputs, Tensors outputs) const {
  Placement target{0, dense_strides(outputs[0].shape())};
  for (const Tensor& input : inputs) {
    copy_block(input.shape(), input, {0, dense_strides(input.shape())}, outputs[0], target);
    target.offset += input.shape()[axis] * target.strides[axis];
  }
}

Types Broadcast::infer(Operands operands) const {
  require_operands(operands, 1);
  const Type& data = operands[0].type;
  if (!is_static(shape) || !broadcasts_to(data.shape, shape)) {
    fail("cannot broadcast {} to {}", to_string(data), to_string(shape));
  }
  return {{data.element, shape}};
}

void Broadcast::evaluate(Tensors inputs, Tensors outputs) const {
  fill_from(inputs[0], {0, broadcast_strides(inputs[0].shape(), shape)}, outputs[0]);
}

Types Pad::infer(Operands operands) const {
  require_operands(operands, 2);
  Type result = operands[0].type;
  require(operands[1].type == Type{result.element, {}}, "the fill value must be one {}",
          name_of(result.element));
  require(before.size() == result.rank() && after.size() == result.rank(),
          "padding needs two amounts for each of {} axes", result.rank());
  for (size_t axis = 0; axis < result.rank(); ++axis) {
    const auto [least, most] = std::minmax(before[axis], after[axis]);
    require(least >= -kMaxExtent && most <= kMaxExtent, "the padding of axis {} is absurdly large", axis);
    int64_t& size = result.shape[axis];
    if (size == kDynamic) continue;
    const bool has_source = mode == PadMode::constant || most <= 0 || cropped(size, least, most) > 0;
    require(has_source && size + least + most >= 0, "cannot pad axis {} of size {} by {} and {}", axis, size,
            before[axis], after[axis]);
    size += least + most;
  }
  return {result};
}

// The data is copied in; then each axis in turn grows to its full size, from what is already there.
void Pad::evaluate(Tensors inputs, Tensors outputs) const {
  const Tensor& output = outputs[0];
  if (output.count() == 0) return;
  const Placement fill{0, Ints(before.size(), 0)};
  Placement source{0, dense_strides(inputs[0].shape())};
  Placement done{0, dense_strides(output.shape())};
  Shape sizes = inputs[0].shape();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    sizes[axis] = cropped(sizes[axis], before[axis], after[axis]);
    if (sizes[axis] <= 0) return fill_from(inputs[1], fill, output);
    source.offset -= std::min<int64_t>(before[axis], 0) * source.strides[axis];
    done.offset += std::max<int64_t>(before[axis], 0) * done.strides[axis];
  }
  copy_block(sizes, inputs[0], source, output, done);
  for (size_t axis = sizes.size(); axis-- > 0;) {
    const auto at = [&](int64_t index) {
      return Placement{done.offset + index * done.strides[axis], done.strides};
    };
    const int64_t size = sizes[axis];
    const int64_t first = -std::max<int64_t>(before[axis], 0);
    for (const auto [begin, end] : {Interval{first, 0}, Interval{size, first + output.shape()[axis]}}) {
      sizes[axis] = mode == PadMode::constant ? end - begin : 1;
      if (mode == PadMode::constant) copy_block(sizes, inputs[1], fill, output, at(begin));
      for (int64_t index = begin; mode != PadMode::constant && index < end; ++index)
        copy_block(sizes, output, at(pad_source(mode, index, size)), output, at(index));
    }
    done = at(first);
    sizes[axis] = output.shape()[axis];
  }
}

}  // namespace sluice::ops
