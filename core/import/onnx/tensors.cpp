#include <algorithm>

#include "core/graph/ops/bit_cast.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/import/known.hpp"
#include "core/import/onnx/call.hpp"
#include "core/import/shapes.hpp"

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

Results squeeze_node(const Call& call) {
  Ints axes = call.list("axes", 1).value_or(Ints());
  if (axes.empty()) {
    const Shape shape = known_shape(call[0]);
    axes = counting(0, call[0].rank());
    std::erase_if(axes, [&](int64_t axis) { return shape[axis] != 1; });
  }
  return squeeze(call[0], axes);
}

Results unsqueeze_node(const Call& call) {
  const std::optional<Ints> axes = call.list("axes", 1);
  require(axes.has_value(), "the axes are missing");
  return unsqueeze(call[0], *axes);
}

Results transpose_node(const Call& call) {
  Ints reversed = counting(0, call[0].rank());
  std::ranges::reverse(reversed);
  return transpose(call[0], call.ints("perm", reversed));
}

Results split(const Call& call) {
  const Expr x = call[0];
  const int64_t axis = x.axis(call.integer("axis", 0));
  const int64_t whole = x.size(axis);
  if (call.optional(1) && (whole == kDynamic || !required_value(call[1]))) return split_by(x, axis, call[1]);
  require(whole != kDynamic, "splitting evenly an axis whose size depends on the data is not supported");
  const auto parts = static_cast<int64_t>(call.output_count());
  Ints sizes = call.list("split", 1).value_or(Ints());
  if (sizes.empty()) {
    require(call.opset() >= 18 || whole % parts == 0, "cannot split {} into {} equal parts", whole, parts);
    const int64_t each = (whole + parts - 1) / parts;
    for (int64_t part = 0; part < parts; ++part)
      sizes.push_back(std::clamp<int64_t>(whole - part * each, 0, each));
  }
  require(std::ssize(sizes) == parts, "there are {} sizes for {} outputs", sizes.size(), parts);
  Exprs results;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    results.push_back(slice(x, axis, start, size));
    start += size;
  }
  require(start == whole, "the parts add up to {}, not to the axis's {}", start, whole);
  return results;
}

Results pad_node(const Call& call) {
  const Expr x = call[0];
  const Expr amounts = call.optional(1) ? call[1] : call.constant(Tensor::ints(call.ints("pads")));
  const size_t mode =
      parse_enum("mode", call.text("mode", "constant"), {"constant", "edge", "reflect", "symmetric", "wrap"});
  const bool has_value = call.optional(2) && call[2].shape() != Shape{0};
  return pad_by(x, call.list("axes", 3).value_or(counting(0, x.rank())), amounts,
                has_value ? reshape(call[2], {}) : x.scalar(call.real("value", 0)),
                static_cast<PadMode>(mode));
}

Results centre_crop_pad(const Call& call) {
  const Expr x = call[0];
  const Shape shape = known_shape(x);
  const Shape sizes = call.const_shape(1);
  const Ints axes = resolve_axes(call.ints("axes", counting(0, x.rank())), x.rank());
  require(sizes.size() == axes.size(), "there are {} sizes for {} axes", sizes.size(), axes.size());
  Ints before(x.rank(), 0);
  Ints after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t change = sizes[i] - shape[axes[i]];
    before[axes[i]] = change / 2;
    after[axes[i]] = change - change / 2;
  }
  return pad(x, before, after);
}

Results depth_to_space(const Call& call) {
  return importing::depth_to_space(call[0], call.integer("blocksize"),
                                   parse_enum("mode", call.text("mode", "DCR"), {"DCR", "CRD"}) == 0);
}

/// [rows, columns] of column - row, for the last two axes.
Expr diagonals(Expr x) {
  const Shape shape = known_shape(x);
  require(shape.size() >= 2, "expected a matrix");
  return arange(x, x.size(-1)) - unsqueeze(arange(x, x.size(-2)), {1});
}

Results triangle(const Call& call) {
  const Expr offsets = diagonals(call[0]);
  const Expr k = call.optional(1) ? reshape(call[1], {}) : offsets.scalar(0);
  const Expr kept = call.flag("upper", true) ? less_equal(k, offsets) : less_equal(offsets, k);
  return select(kept, call[0], call[0].scalar(0));
}

Results eye_like(const Call& call) {
  const Expr ones = equal(diagonals(call[0]), call.constant(Tensor::ints({call.integer("k", 0)})));
  return cast(ones, call.element("dtype", call[0].element()));
}

Results dropout(const Call& call) {
  const bool trains = call.optional(2) && call.const_integer(2) != 0;
  require(!trains || (call.optional(1) && call.const_number(1) == 0), "training is not supported");
  if (!call.wants(1)) return call[0];
  const Element mask = call.opset() < 10 ? call[0].element() : Element::boolean;
  return Exprs{call[0], broadcast(call.constant(Tensor::scalar(mask, 1)), known_shape(call[0]))};
}

}  // namespace

Converters tensor_converters() {
  using C = const Call&;
  using R = Results;
  return {
      {"BitCast", [](C c) -> R { return emit(BitCast{element_of(c.integer("to"))}, {c[0]}); }},
      {"CenterCropPad", centre_crop_pad},
      {"Concat", [](C c) -> R { return concat(c.inputs(), c.integer("axis")); }},
      {"Constant", constant},
      {"DepthToSpace", depth_to_space},
      {"Dropout", dropout, 7},
      {"EyeLike", eye_like},
      {"Identity", [](C c) -> R { return c[0]; }},
      {"Pad", pad_node, 2},
      {"SpaceToDepth", [](C c) -> R { return space_to_depth(c[0], c.integer("blocksize"), true); }},
      {"Split", split, 2},
      {"Squeeze", squeeze_node},
      {"Transpose", transpose_node},
      {"Trilu", triangle},
      {"Unsqueeze", unsqueeze_node},
  };
}

}  // namespace sluice::onnx
