#include "core/graph/ops/dynamic.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/ops/detection.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/import/onnx/call.hpp"
#include "core/import/shapes.hpp"

// Ops that give or take sizes, which may depend on the data.

namespace sluice::onnx {
namespace {

Results shape_node(const Call& call) {
  const auto bound = [&](std::string_view name, int64_t fallback) {
    return call.constant(Tensor::ints({call.integer(name, fallback)}));
  };
  return slice_between(shape_of(call[0]), 0, bound("start", 0), bound("end", INT64_MAX));
}

Results slice_node(const Call& call) {
  const auto bounds = [&](std::string_view name, size_t index) {
    return call.opset() < 10 ? call.constant(Tensor::ints(call.ints(name))) : call[index];
  };
  const Expr starts = bounds("starts", 1);
  const int64_t count = starts.size(0);
  return slice_between(call[0], call.list("axes", 3).value_or(counting(0, count)), starts, bounds("ends", 2),
                       call.list("steps", 4).value_or(Ints(std::clamp<int64_t>(count, 0, kMaxRank), 1)));
}

Results flatten(const Call& call) {
  const Expr x = call[0];
  const int64_t given = call.integer("axis", 1);
  const int64_t axis = given == x.rank() ? given : x.axis(given);
  return reshape_to(x, concat({count_between(x, 0, axis), count_between(x, axis, x.rank())}, 0), false);
}

Results constant_of_shape(const Call& call) {
  const Attribute* given = call.attribute("value");
  const Expr value = call.constant(given != nullptr ? given->tensor : Tensor::scalar(Element::f32, 0));
  return expand_to(reshape(value, {}), call[0]);
}

Results suppression(const Call& call) {
  const auto limit = [&](size_t index, Element element, double fallback) {
    return call.optional(index) ? reshape(cast(call[index], element), {})
                                : call.constant(Tensor::scalar(element, fallback));
  };
  return emit(NonMaxSuppression{call.flag("center_point_box")},
              {cast(call[0], Element::f32), cast(call[1], Element::f32), limit(2, Element::i64, 0),
               limit(3, Element::f32, 0), limit(4, Element::f32, -INFINITY)});
}

Results compress(const Call& call) {
  const Expr x = call.attribute("axis") == nullptr ? reshape(call[0], {-1}) : call[0];
  require(call[1].rank() == 1, "the condition must be a vector");
  return gather(x, squeeze(emit(NonZero{}, {call[1]}), {0}), call.integer("axis", 0));
}

Results unique(const Call& call) {
  const bool flat = call.attribute("axis") == nullptr;
  const Expr x = flat ? reshape(call[0], {-1}) : call[0];
  return emit_all(Unique{x.axis(call.integer("axis", 0)), call.flag("sorted", true)}, {x});
}

}  // namespace

Converters dynamic_converters() {
  using C = const Call&;
  using R = Results;
  return {
      {"Compress", compress},
      {"ConstantOfShape", constant_of_shape},
      {"Expand", [](C c) -> R { return expand_to(c[0], c[1]); }},
      {"Flatten", flatten},
      {"NonMaxSuppression", suppression},
      {"NonZero", [](C c) -> R { return emit(NonZero{}, {c[0]}); }},
      {"Range", [](C c) -> R { return range(c[0], c[1], c[2]); }},
      {"Reshape", [](C c) -> R { return reshape_to(c[0], c[1], !c.flag("allowzero")); }, 5},
      {"Shape", shape_node},
      {"Size", [](C c) -> R { return reshape(count_between(c[0], 0, c[0].rank()), {}); }},
      {"Slice", slice_node},
      {"Tile", [](C c) -> R { return tile_by(c[0], c[1]); }, 6},
      {"Unique", unique},
  };
}

}  // namespace sluice::onnx
