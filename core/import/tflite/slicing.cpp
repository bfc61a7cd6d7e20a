#include <algorithm>
#include <bit>
#include <numeric>

#include "core/graph/ops/indexing.hpp"
#include "core/import/known.hpp"
#include "core/import/shapes.hpp"
#include "core/import/tflite/call.hpp"

// Ops that take regular parts of a tensor.

namespace sluice::tflite {
namespace {

/// One of a vector's integers as i64[1], and a constant if it is known.
Expr entry(Expr vector, int64_t index) { return fold_known(slice(cast(vector, Element::i64), 0, index, 1)); }

/// `count` elements from `start`. The result's size is static even where the start is not, as in a loop.
Expr take(Expr x, int64_t axis, Expr start, int64_t count) {
  return gather(x, start + arange(x, count), axis);
}

/// A size of -1 takes the rest of its axis.
Results slice_op(const Call& call) {
  const WorkingOrder order({call[0]});
  Expr x = order.enter(call[0]);
  for (int64_t i = 0; i < x.rank(); ++i) {
    const int64_t axis = order.axis(i);
    const Expr start = entry(call[1], i);
    const Expr size = entry(call[2], i);
    const int64_t count = size.constant() ? size.constant().to_ints()[0] : kDynamic;
    if (count >= 0) {
      x = start.constant() ? slice(x, axis, start.constant().to_ints()[0], count)
                           : take(x, axis, start, count);
    } else {
      const Expr takes_rest = less(size, size.scalar(0));
      const Expr end = start + size;
      x = slice_between(x, axis, start, select(takes_rest, size.scalar(kMaxExtent), end));
    }
  }
  return order.leave(x);
}

/// NumPy's `x[a:b:c, ..., None, d]`: each mask has a bit for each entry between the commas.
Results strided_slice(const Call& call) {
  const auto& options = call.options<schema::StridedSliceOptions>();
  const Ints steps = call.const_ints(3);
  require(steps.size() <= 2 * kMaxRank, "there are {} strides", steps.size());
  const uint32_t entries = (1U << steps.size()) - 1;
  const uint32_t ellipsis = options.ellipsis_mask() & entries;
  const uint32_t new_axes = options.new_axis_mask() & entries & ~ellipsis;
  const int64_t passed_over = call[0].rank() - std::popcount(entries & ~ellipsis & ~new_axes);
  require(passed_over >= 0 && std::popcount(ellipsis) <= 1, "the slice does not fit {}",
          to_string(call[0].type()));

  const WorkingOrder order({call[0]});
  Expr x = order.enter(call[0]);
  Ints dropped;  // axes of the operand
  Ints added;    // axes of the result
  for (int64_t i = 0, axis = 0; i < std::ssize(steps); ++i) {
    const auto has = [&](uint32_t mask) { return (mask >> i & 1U) != 0; };
    if (has(ellipsis)) {
      axis += passed_over;
    } else if (has(new_axes)) {
      added.push_back(axis - std::ssize(dropped) + std::ssize(added));
    } else if (has(options.shrink_axis_mask())) {
      x = take(x, order.axis(axis), has(options.begin_mask()) ? x.with(Tensor::ints({0})) : entry(call[1], i),
               1);
      dropped.push_back(axis++);
    } else {
      const Expr far_end = x.with(Tensor::ints({steps[i] > 0 ? INT64_MAX : -INT64_MAX}));
      const Expr start =
          has(options.begin_mask()) ? x.with(Tensor::ints({steps[i] > 0 ? 0 : -1})) : entry(call[1], i);
      const Expr end = has(options.end_mask())   ? far_end
                       : options.end_is_offset() ? start + entry(call[2], i)
                                                 : entry(call[2], i);
      x = slice_between(x, order.axis(axis++), start, end, steps[i]);
    }
  }
  return unsqueeze(squeeze(order.leave(x), dropped), added);
}

/// Parts of these sizes, one of which may be -1 for whatever is left.
Exprs split(Expr whole, int64_t axis, Ints sizes) {
  const int64_t extent = whole.size(axis);
  require(extent != kDynamic, "the size of the axis depends on the data, which is not supported");
  for (const int64_t size : sizes)
    require(size >= -1 && size <= extent, "a part of {} does not fit in {}", size, extent);
  if (const auto rest = std::ranges::find(sizes, -1); rest != sizes.end())
    *rest = extent - 1 - std::reduce(sizes.begin(), sizes.end());
  require(std::reduce(sizes.begin(), sizes.end()) == extent, "the parts do not add up to {}", extent);
  const WorkingOrder order({whole});
  const Expr x = order.enter(whole);
  Exprs parts;
  for (int64_t start = 0; const int64_t size : sizes) {
    parts.push_back(order.leave(slice(x, order.axis(axis), start, size)));
    start += size;
  }
  return parts;
}

Results split_evenly(const Call& call) {
  const int64_t axis = call.const_integer(0);
  const auto count = static_cast<int64_t>(std::max<size_t>(call.output_count(), 1));
  return split(call[1], axis, Ints(count, call[1].size(axis) / count));
}

Results split_by_sizes(const Call& call) {
  const int64_t axis = call.const_integer(2);
  return split(call[0], axis, call.const_ints(1));
}

Results unpack(const Call& call) {
  const int64_t axis = call.options<schema::UnpackOptions>().axis();
  Exprs parts = split(call[0], axis, Ints(call.output_count(), 1));
  for (Expr& part : parts) part = squeeze(part, {axis});
  return parts;
}

Results reverse(const Call& call) {
  const WorkingOrder order({call[0]});
  Expr x = order.enter(call[0]);
  const Expr last = x.with(Tensor::ints({-1}));
  const Expr past_first = x.with(Tensor::ints({-INT64_MAX}));
  for (const int64_t axis : resolve_axes(call.const_ints(1), x.rank()))
    x = slice_between(x, order.axis(axis), last, past_first, -1);
  return order.leave(x);
}

}  // namespace

Converters slicing_converters() {
  return {
      {"REVERSE_V2", reverse},          {"SLICE", slice_op},
      {"SPLIT", split_evenly},          {"SPLIT_V", split_by_sizes},
      {"STRIDED_SLICE", strided_slice}, {"UNPACK", unpack},
  };
}

}  // namespace sluice::tflite
