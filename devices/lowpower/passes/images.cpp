#include "devices/lowpower/passes/images.hpp"

#include "core/graph/ops/window.hpp"

namespace sluice::lowpower {
namespace {

using namespace ops;

Expr channels_last(Expr x) { return transpose(x.rank() == 3 ? unsqueeze(x, {2}) : x, {0, 2, 3, 1}); }

Window with_height(Window window) {
  if (window.size.size() == 2) return window;
  return {{1, window.size[0]},
          {1, window.strides[0]},
          {1, window.dilations[0]},
          {0, window.pad_before[0]},
          {0, window.pad_after[0]}};
}

/// The taps from the first to the last that meet the data at some position.
Interval live_taps(const Window& window, size_t axis, int64_t size, int64_t positions) {
  Interval live{window.size[axis], 0};
  for (int64_t tap = 0; tap < window.size[axis]; ++tap) {
    const int64_t first = tap * window.dilations[axis] - window.pad_before[axis];
    if (first >= size || first + (positions - 1) * window.strides[axis] < 0) continue;
    live = {std::min(live.begin, tap), tap + 1};
  }
  return live.end == 0 ? Interval{0, window.size[axis]} : live;
}

}  // namespace

ImageProduct as_image_product(const Graph& graph, const Node& node, Expr x) {
  Weights weights = weights_of(graph, node);
  const auto* conv = node.op.as<Conv>();
  if (conv == nullptr) {
    weights.rows = weights.rows.reshaped({weights.rows.shape()[0], 1, 1, x.size(-1)});
    return {reshape(x, {1, 1, -1, x.size(-1)}), {{{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}}, weights};
  }

  const Expr image = channels_last(x);
  Window window = with_height(conv->window);
  const Shape positions = window_positions(window, {image.size(1), image.size(2)});
  Expr rows = channels_last(x.with(weights.rows));
  Ints before(4, 0);
  Ints after(4, 0);
  for (int64_t axis = 0; axis < 2; ++axis) {
    const int64_t size = image.size(axis + 1);
    const Interval live = live_taps(window, axis, size, positions[axis]);
    rows = slice(rows, axis + 1, live.begin, live.end - live.begin);
    window.size[axis] = live.end - live.begin;
    before[axis + 1] = window.pad_before[axis] - live.begin * window.dilations[axis];
    const int64_t missing =
        (positions[axis] - 1) * window.strides[axis] + window_span(window, axis) - size - before[axis + 1];
    // Data that is left over needs cutting off only if there is enough of it for another position.
    after[axis + 1] = missing > -window.strides[axis] ? std::max<int64_t>(missing, 0) : missing;
  }
  window.pad_before = window.pad_after = {0, 0};
  weights.rows = rows.constant();
  return {pad(image, before, after), {window, conv->groups}, weights};
}

ImagePool as_image_pool(const Node& node, Expr x) {
  if (const auto* pool = node.op.as<Pool>()) {
    Ints overhang = pool->overhang;
    overhang.insert(overhang.begin(), 2 - overhang.size(), 0);
    return {channels_last(x), {pool->kind, with_height(pool->window), overhang}};
  }
  // The first axis, if it is kept; those that are reduced; the others.
  const Reduce& reduction = *node.op.as<Reduce>();
  Ints order = counting(0, x.rank());
  const bool keeps_first = !order.empty() && std::ranges::count(reduction.axes, 0) == 0;
  std::stable_partition(order.begin() + (keeps_first ? 1 : 0), order.end(),
                        [&](int64_t axis) { return std::ranges::count(reduction.axes, axis) != 0; });
  int64_t terms = 1;
  for (const int64_t axis : reduction.axes) terms *= x.size(axis);
  return {reshape(transpose(x, order), {keeps_first ? x.size(0) : 1, 1, terms, -1}),
          {reduction.kind == ReduceKind::max ? PoolKind::max : PoolKind::average,
           {{1, terms}, {1, 1}, {1, 1}, {0, 0}, {0, 0}},
           {0, 0}},
          reduction.kind == ReduceKind::sum ? static_cast<double>(terms) : 1};
}

Expr from_image(const Graph& graph, const Node& node, Expr image) {
  const bool is_spatial = is_one_of<Conv, Pool>(node.op);
  return reshape(is_spatial ? transpose(image, {0, 3, 1, 2}) : image, graph.shape(node.outputs[0]));
}

}  // namespace sluice::lowpower
