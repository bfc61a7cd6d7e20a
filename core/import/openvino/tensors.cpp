#include <algorithm>
#include <utility>

#include "core/graph/ops/dynamic.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/import/known.hpp"
#include "core/import/openvino/call.hpp"
#include "core/import/shapes.hpp"

// Shapes, data movement and indexing.

namespace sluice::openvino {
namespace {

Expr as_output_type(const Call& call, Expr x) {
  return cast(x, computed_as(call->element("output_type", "i64")));
}

/// A named axis whose size is not 1 stays.
Results squeeze_node(const Call& call) {
  const Expr x = call[0];
  Ints axes = call.optional(1) ? resolve_axes(call.const_ints(1), x.rank()) : Ints();
  if (axes.empty()) axes = counting(0, std::ssize(call.input_shape(0)));
  std::erase_if(axes, [&](int64_t axis) { return !may_equal(x.size(axis), 1); });
  return squeeze(x, axes);
}

Results transpose_node(const Call& call) {
  Ints order = call.const_ints(1);
  for (int64_t axis = order.empty() ? call[0].rank() : 0; axis-- > 0;) order.push_back(axis);
  return transpose(call[0], order);
}

Results broadcast_node(const Call& call) {
  Expr x = call[0];
  if (parse_enum("mode", call->choice("mode", "numpy"), {"explicit", "numpy", "bidirectional"}) == 0) {
    Ints added = counting(0, call[1].size(0));
    for (const int64_t axis : call.const_ints(2)) std::erase(added, axis);
    x = unsqueeze(x, added);
  }
  return expand_to(x, call[1]);
}

/// The shorter of the shape and the counts gains leading ones.
Results tile(const Call& call) {
  const int64_t extra = call[1].size(0) - call[0].rank();
  if (extra >= 0) return tile_by(unsqueeze(call[0], counting(0, extra)), call[1]);
  return tile_by(call[0], concat({broadcast(call[1].scalar(1), {-extra}), call[1]}, 0));
}

Results range_node(const Call& call) {
  const Element element = call.opset() < 4 ? call[0].element() : computed_as(call->element("output_type"));
  const Expr start = cast(call[0], element);
  const Expr limit = cast(call[1], element);
  return range(start, limit, cast(call[2], element));
}

Results slice_node(const Call& call) {
  const Ints steps = call.const_ints(3);
  return slice_between(call[0], call.optional(4) ? call.const_ints(4) : counting(0, std::ssize(steps)),
                       call[1], call[2], steps);
}

/// NumPy's indexing: the masks say which entries are open bounds, new axes, single indices or an ellipsis.
Results strided_slice(const Call& call) {
  const int64_t entries = call[1].size(0);
  require(entries >= 0 && entries <= static_cast<int64_t>(2 * kMaxRank), "there are {} bounds", entries);
  const auto mask = [&](std::string_view name) {
    Ints bits = call->ints(name);
    bits.resize(entries);
    return bits;
  };
  const Ints adds = mask("new_axis_mask");
  Ints steps = call.optional(3) ? call.const_ints(3) : Ints();
  steps.resize(entries, 1);
  Expr x = call[0];
  int64_t axis = 0;
  for (int64_t i = 0; i < entries; ++i) {
    const auto bound = [&](size_t input, std::string_view open, bool at_end) {
      return mask(open)[i] != 0 ? call.constant(Tensor::ints({at_end ? INT64_MAX : -INT64_MAX}))
                                : fold_known(slice(call[input], 0, i, 1));
    };
    if (mask("ellipsis_mask")[i] != 0) {
      axis = x.rank() - std::count(adds.begin() + i + 1, adds.end(), 0);
    } else if (adds[i] != 0) {
      x = unsqueeze(x, {axis++});
    } else if (mask("shrink_axis_mask")[i] != 0) {
      x = gather(x,
                 reshape(mask("begin_mask")[i] != 0 ? call[1].scalar(0) : bound(1, "begin_mask", false), {}),
                 axis);
    } else {
      const Expr start = bound(1, "begin_mask", steps[i] < 0);
      x = slice_between(x, axis++, start, bound(2, "end_mask", steps[i] > 0), steps[i]);
    }
  }
  return x;
}

/// One size may be -1.
Results split(const Call& call, Ints sizes) {
  const int64_t axis = call.const_integer(1);
  int64_t left = call[0].size(axis);
  require(left != kDynamic, "the size of the axis must not depend on the data");
  for (const int64_t size : sizes) left -= std::clamp<int64_t>(size, 0, kMaxExtent);
  if (const auto rest = std::ranges::find(sizes, -1); rest != sizes.end()) *rest = std::exchange(left, 0);
  require(left == 0, "the parts do not add up to the axis");
  Exprs parts;
  for (int64_t start = 0; const int64_t size : sizes) {
    parts.push_back(slice(call[0], axis, start, size));
    start += size;
  }
  return parts;
}

Results split_evenly(const Call& call) {
  const int64_t parts = std::ssize(call.layer().outputs);
  return split(call, Ints(parts, call[0].size(call.const_integer(1)) / std::max<int64_t>(parts, 1)));
}

Results pad_node(const Call& call) {
  const size_t mode =
      parse_enum("mode", call->choice("pad_mode"), {"constant", "edge", "reflect", "symmetric"});
  const Expr amounts = concat({cast(call[1], Element::i64), cast(call[2], Element::i64)}, 0);
  return pad_by(call[0], counting(0, call[0].rank()), amounts,
                call.optional(3) ? reshape(call[3], {}) : call[0].scalar(0), static_cast<PadMode>(mode));
}

Results roll(const Call& call) {
  Expr x = call[0];
  const Ints shifts = call.const_ints(1);
  const Ints axes = call.const_ints(2);
  require(x.is_static() && (shifts.size() == 1 || shifts.size() == axes.size()),
          "the shifts do not fit the axes");
  for (size_t i = 0; i < axes.size() && x.type().count() > 0; ++i) {
    const int64_t size = x.size(axes[i]);
    const int64_t shift = (shifts[i % shifts.size()] % size + size) % size;
    x = concat({slice(x, axes[i], size - shift, shift), slice(x, axes[i], 0, size - shift)}, axes[i]);
  }
  return x;
}

Results reverse(const Call& call) {
  const bool masked = parse_enum("mode", call->choice("mode"), {"index", "mask"}) == 1;
  Expr x = call[0];
  for (int64_t position = 0; const int64_t entry : call.const_ints(1)) {
    const int64_t axis = masked ? position++ : entry;
    if (!masked || entry != 0)
      x = slice_between(x, axis, x.with(Tensor::ints({-1})), x.with(Tensor::ints({-INT64_MAX})), -1);
  }
  return x;
}

Results shuffle_channels(const Call& call) {
  const Shape shape = call.input_shape(0);
  const int64_t axis = call[0].axis(call->integer("axis", 1));
  const Shape groups{element_count(axes_between(shape, 0, axis)), call->integer("group", 1), -1,
                     element_count(axes_between(shape, axis + 1))};
  return reshape(swap_axes(reshape(call[0], groups), 1, 2), shape);
}

template <Expr (*kMove)(Expr, int64_t, bool)>
Results move_blocks(const Call& call) {
  return kMove(call[0], call->integer("block_size", 1),
               parse_enum("mode", call->choice("mode"), {"blocks_first", "depth_first"}) == 0);
}

Results gather_node(const Call& call) {
  const int64_t shared = call->integer("batch_dims", 0);
  return gather(call[0], call[1], call.const_integer(2), shared < 0 ? shared + call[1].rank() : shared);
}

/// Version 5 merges the batch axes.
Results gather_tuples(const Call& call) {
  const int64_t shared = call->integer("batch_dims", 0);
  const Expr y = gather_nd(call[0], call[1], shared);
  return call.opset() < 8 && shared > 1 ? reshape(y, joined({-1}, axes_between(y.shape(), shared))) : y;
}

std::optional<BinaryKind> read_reduction(const Call& call) {
  using enum BinaryKind;
  constexpr std::array kKinds{add, sub, mul, min, max};
  const std::string name = call->choice("reduction", "none");
  if (name == "none") return std::nullopt;
  require(call->flag("use_init_val", true), "a reduction that leaves out the data is not supported");
  return kKinds.at(parse_enum("reduction", name, {"sum", "sub", "prod", "min", "max"}));
}

/// Writes whole slices, where Gather would read them.
Results scatter_slices(const Call& call) {
  const Shape shape = call.input_shape(0);
  const int64_t axis = call[0].axis(call.const_integer(3));
  Shape flat = shape;
  flat[axis] = element_count(call.input_shape(1));
  const Expr indices = broadcast(along_axis(call[1], axis, call[0].rank()), flat);
  return scatter_elements(call[0], indices, reshape(call[2], flat), axis);
}

Results top_k_node(const Call& call) {
  const int64_t axis = call->integer("axis");
  Expr k = cast(call[1], Element::i64);
  if (call[0].size(axis) != kDynamic) k = clamp(k, {}, k.scalar(static_cast<double>(call[0].size(axis))));
  Exprs best = top_k_by(call[0], axis, k, parse_enum("mode", call->choice("mode"), {"max", "min"}) == 0);
  if (call->choice("sort", "value") == "index") {
    const Exprs ascending = top_k(best[1], axis, std::nullopt, false);
    best = {gather_elements(best[0], ascending[1], axis), ascending[0]};
  }
  return Exprs{best[0], cast(best[1], call->element("index_element_type", "i32"))};
}

Results one_hot_node(const Call& call) {
  const bool from_end = call->choice("negative_indices_mode", "") == "normalize";
  return select(one_hot(call[0], call.const_integer(1), call->integer("axis"), from_end), call[2], call[3]);
}

}  // namespace

Converters tensor_converters() {
  using C = const Call&;
  using R = Results;
  return {
      {"Broadcast", broadcast_node},
      {"Concat", [](C c) -> R { return concat(c.inputs(), c->integer("axis")); }},
      {"DepthToSpace", move_blocks<depth_to_space>},
      {"Gather", gather_node},
      {"GatherElements", [](C c) -> R { return gather_elements(c[0], c[1], c->integer("axis")); }},
      {"GatherND", gather_tuples},
      {"Identity", [](C c) -> R { return c[0]; }},
      {"NonZero",
       [](C c) -> R {
         return as_output_type(c, emit(NonZero{}, {c[0].rank() == 0 ? unsqueeze(c[0], {0}) : c[0]}));
       }},
      {"OneHot", one_hot_node},
      {"Pad", pad_node},
      {"Range", range_node},
      {"Reshape", [](C c) -> R { return reshape_to(c[0], c[1], c->flag("special_zero")); }},
      {"Reverse", reverse},
      {"ReverseSequence",
       [](C c) -> R {
         return reverse_sequences(c[0], cast(c[1], Element::i64), c->integer("seq_axis", 1),
                                  c->integer("batch_axis", 0));
       }},
      {"Roll", roll},
      {"ScatterElementsUpdate",
       [](C c) -> R { return scatter_elements(c[0], c[1], c[2], c.const_integer(3), read_reduction(c)); }},
      {"ScatterNDUpdate", [](C c) -> R { return scatter_nd(c[0], c[1], c[2], read_reduction(c)); }},
      {"ScatterUpdate", scatter_slices},
      {"ShapeOf", [](C c) -> R { return as_output_type(c, shape_of(c[0])); }},
      {"ShuffleChannels", shuffle_channels},
      {"Slice", slice_node},
      {"SpaceToDepth", move_blocks<space_to_depth>},
      {"Split", split_evenly},
      {"Squeeze", squeeze_node},
      {"StridedSlice", strided_slice},
      {"Tile", tile},
      {"TopK", top_k_node},
      {"Transpose", transpose_node},
      {"Unsqueeze", [](C c) -> R { return unsqueeze(c[0], c.const_ints(1)); }},
      {"VariadicSplit",
       [](C c) -> R {
         return required_value(c[2]) ? split(c, c.const_ints(2)) : split_by(c[0], c.const_integer(1), c[2]);
       }},
  };
}

}  // namespace sluice::openvino
