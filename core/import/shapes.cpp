#include "core/import/shapes.hpp"

#include <algorithm>

#include "core/graph/ops/dynamic.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/graph/ops/support.hpp"
#include "core/import/known.hpp"

namespace sluice::importing {
namespace {

using namespace ops;

/// As an i64 vector, and a constant if it can be.
Expr as_sizes(Expr sizes) {
  require(sizes.is_static(), "the number of axes must not depend on the data");
  sizes = fold_known(reshape(cast(sizes, Element::i64), {sizes.type().count()}));
  specialise_on(sizes);
  return sizes;
}

Shape known_sizes(Expr sizes) {
  Shape shape;
  for (const std::optional<int64_t>& size : known_elements(sizes)) shape.push_back(size.value_or(kDynamic));
  return shape;
}

Expr entry(Expr vector, int64_t index) { return fold_known(slice(vector, 0, index, 1)); }

}  // namespace

Expr reshape_to(Expr x, Expr sizes, bool zero_copies) {
  sizes = as_sizes(sizes);
  if (zero_copies && sizes.size(0) > 0) {
    const Shape given = known_sizes(sizes);
    Exprs parts;
    for (int64_t axis = 0; axis < std::ssize(given); ++axis) {
      const Expr size = entry(sizes, axis);
      if (given[axis] == 0) {
        parts.push_back(entry(shape_of(x), x.axis(axis)));
      } else if (size.constant() || axis >= x.rank()) {
        parts.push_back(size);
      } else {
        parts.push_back(select(equal(size, size.scalar(0)), entry(shape_of(x), axis), size));
      }
    }
    sizes = concat(parts, 0);
  }
  return sizes.constant() ? reshape(x, known_sizes(sizes)) : emit(ReshapeTo{known_sizes(sizes)}, {x, sizes});
}

Expr expand_to(Expr x, Expr sizes) {
  sizes = as_sizes(sizes);
  const Shape given = known_sizes(sizes);
  if (sizes.constant()) static_cast<void>(element_count(given));
  const Shape shape = broadcast_shapes(x.shape(), given);
  return sizes.constant() && is_static(shape) ? broadcast(x, shape) : emit(BroadcastTo{shape}, {x, sizes});
}

Expr slice_between(Expr x, int64_t axis, Expr start, Expr end, int64_t step) {
  const SliceBetween op{x.axis(axis), std::clamp(step, -kMaxExtent, kMaxExtent)};
  const Exprs operands{x, as_sizes(start), as_sizes(end)};
  if (!op.infer(x.graph().operands(ids(operands))).front().is_static()) return emit(op, operands);
  const SliceBetween::Span span =
      op.span(x.size(axis), operands[1].constant().to_ints()[0], operands[2].constant().to_ints()[0]);
  return slice(x, axis, span.start, span.count, op.step);
}

Expr slice_between(Expr x, const Ints& axes, Expr starts, Expr ends, const Ints& steps) {
  starts = as_sizes(starts);
  ends = as_sizes(ends);
  const int64_t count = std::ssize(resolve_axes(axes, x.rank()));
  require(starts.size(0) == count && ends.size(0) == count && std::ssize(steps) == count,
          "the lists differ in length");
  for (int64_t i = 0; i < count; ++i)
    x = slice_between(x, axes[i], entry(starts, i), entry(ends, i), steps[i]);
  return x;
}

Expr pad_by(Expr x, const Ints& axes, Expr amounts, Expr fill, PadMode mode) {
  amounts = as_sizes(amounts);
  const int64_t count = std::ssize(resolve_axes(axes, x.rank()));
  require(amounts.size(0) == 2 * count, "there are {} pads for {} axes", amounts.size(0), count);
  Exprs all(2 * x.rank(), amounts.with(Tensor::ints({0})));
  for (int64_t i = 0; i < 2 * count; ++i)
    all[x.axis(axes[i % count]) + i / count * x.rank()] = entry(amounts, i);
  Pad known{{}, {}, mode};
  for (const Expr amount : all)
    (std::ssize(known.before) < x.rank() ? known.before : known.after)
        .push_back(amount.constant() ? amount.constant().to_ints()[0] : 0);
  if (amounts.constant()) return emit(known, {x, fill});
  Type type = x.type();
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    if (!all[i].constant()) type.shape[i % x.rank()] = kDynamic;
  }
  return emit(PadBy{mode, known.infer(std::vector<Operand>{{type}, {fill.type()}})[0].shape},
              {x, fill, concat(all, 0)});
}

Exprs split_by(Expr x, int64_t axis, Expr sizes) {
  sizes = as_sizes(sizes);
  Exprs parts;
  Expr start = sizes.scalar(0);
  for (int64_t i = 0; i < sizes.size(0); ++i) {
    const Expr end = start + entry(sizes, i);
    parts.push_back(slice_between(x, axis, start, end));
    start = end;
  }
  return parts;
}

Expr tile_by(Expr x, Expr repeats) {
  repeats = as_sizes(repeats);
  require(repeats.size(0) == x.rank(), "there are {} counts for {} axes", repeats.size(0), x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr times = entry(repeats, axis);
    if (known_sizes(times) == Shape{1}) continue;
    const Expr sizes = shape_of(x);
    const Expr copies = expand_to(unsqueeze(x, {axis}),
                                  concat({times, times.with(Tensor::ints(Ints(x.rank() - axis, 1)))}, 0));
    const Expr after = slice(sizes, 0, axis + 1, x.rank() - axis - 1);
    x = reshape_to(copies, concat({slice(sizes, 0, 0, axis), entry(sizes, axis) * times, after}, 0), false);
  }
  return x;
}

Expr range(Expr start, Expr limit, Expr step) {
  for (const Expr operand : {start, limit, step}) specialise_on(operand);
  return emit(Range{}, {start, limit, step});
}

Exprs top_k_by(Expr x, int64_t axis, Expr k, bool largest) {
  k = reshape(as_sizes(k), {1});
  if (k.constant() && x.size(axis) != kDynamic) return top_k(x, axis, element_count(known_sizes(k)), largest);
  Exprs ranked = top_k(x, axis, std::nullopt, largest);
  for (Expr& result : ranked) result = slice_between(result, axis, k.scalar(0), k);
  return ranked;
}

Expr count_between(Expr x, int64_t begin, int64_t end) {
  return reduce(ReduceKind::product, fold_known(slice(shape_of(x), 0, begin, end - begin)), {0});
}

}  // namespace sluice::importing
