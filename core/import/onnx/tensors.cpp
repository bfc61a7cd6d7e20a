#include <algorithm>

#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/support.hpp"
#include "core/import/onnx/call.hpp"

// Constants, shapes and data movement.

namespace sluice::onnx {
namespace {

Results constant(const Call& call) {
  for (const std::string_view name : {"value", "sparse_value"}) {
    if (const Attribute* given = call.attribute(name)) return call.constant(given->tensor);
  }
  if (const Attribute* given = call.attribute("value_floats")) {
    return call.constant(Tensor::floats({std::ssize(given->floats)}, given->floats));
  }
  if (call.attribute("value_float") != nullptr)
    return call.constant(Tensor::scalar(Element::f32, call.real("value_float", 0)));
  if (call.attribute("value_ints") != nullptr) return call.constant(Tensor::ints(call.ints("value_ints")));
  require(call.attribute("value_int") != nullptr, "only numeric constants are supported");
  return call.constant(Tensor::ints({call.integer("value_int")}).reshaped({}));
}

Results reshape_node(const Call& call) {
  Shape shape = call.fixed(1).to_ints();
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && !call.flag("allowzero")) shape[axis] = call[0].size(axis);
  }
  return reshape(call[0], shape);
}

Results slice_node(const Call& call) {
  const Expr x = call[0];
  const Ints starts = call.list("starts", 1).value_or(Ints());
  const Ints ends = call.list("ends", 2).value_or(Ints());
  const Ints axes = resolve_axes(call.list("axes", 3).value_or(counting(0, std::ssize(starts))), x.rank());
  const Ints steps = call.list("steps", 4).value_or(Ints(starts.size(), 1));
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "the lists differ in length");
  Slice op{Ints(x.rank(), 0), Ints(x.rank(), 1), x.shape()};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = x.size(axes[i]);
    const int64_t step = std::clamp(steps[i], -kMaxExtent, kMaxExtent);
    require(step != 0, "a step is 0");
    const int64_t back = step < 0 ? 1 : 0;
    const int64_t start =
        std::max<int64_t>(std::min(starts[i] < 0 ? starts[i] + size : starts[i], size - back), 0);
    const int64_t end = std::max(std::min(ends[i] < 0 ? ends[i] + size : ends[i], size - back), -back);
    op.starts[axes[i]] = start;
    op.steps[axes[i]] = step;
    op.sizes[axes[i]] = std::clamp<int64_t>((end - start + step - 1 + 2 * back) / step, 0, size);
  }
  return emit(op, {x});
}

Results split(const Call& call) {
  const Expr x = call[0];
  const int64_t axis = call.integer("axis", 0);
  const auto parts = static_cast<int64_t>(call.output_count());
  const Ints sizes = call.list("split", 1).value_or(Ints(parts, x.size(axis) / parts));
  Exprs results;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    results.push_back(slice(x, axis, start, size));
    start += size;
  }
  return results;
}

Results gather(const Call& call) {
  const Expr x = call[0];
  const int64_t axis = call.integer("axis", 0);
  const int64_t index = call.fixed_integer(1);
  const Expr picked = slice(x, axis, index < 0 ? index + x.size(axis) : index, 1);
  return call[1].rank() == 0 ? squeeze(picked, {axis}) : picked;
}

}  // namespace

Converters tensor_converters() {
  using C = const Call&;
  using R = Results;
  return {
      {"Concat", [](C c) -> R { return concat(c.inputs(), c.integer("axis")); }},
      {"Constant", constant},
      {"Expand",
       [](C c) -> R { return broadcast(c[0], broadcast_shapes(c[0].shape(), c.fixed(1).to_ints())); }},
      {"Flatten",
       [](C c) -> R {
         return reshape(c[0],
                        {element_count(axes_between(c[0].shape(), 0, c[0].axis(c.integer("axis", 1)))), -1});
       }},
      {"Gather", gather},
      {"Identity", [](C c) -> R { return c[0]; }},
      {"Reshape", reshape_node, 5},
      {"Shape", [](C c) -> R { return c.constant(Tensor::ints(c[0].shape())); }},
      {"Slice", slice_node},
      {"Split", split},
      {"Squeeze", [](C c) -> R { return squeeze(c[0], c.list("axes", 1).value_or(Ints())); }},
      {"Transpose", [](C c) -> R { return transpose(c[0], c.ints("perm")); }},
      {"Unsqueeze", [](C c) -> R { return unsqueeze(c[0], c.list("axes", 1).value_or(Ints())); }},
  };
}

}  // namespace sluice::onnx
