#include "core/graph/ops/indexing.hpp"

#include <limits>

#include "core/graph/ops/dynamic.hpp"
#include "core/import/shapes.hpp"
#include "core/import/tflite/call.hpp"

// Ops that read or write where a tensor of integers says, or that give such a tensor.

namespace sluice::tflite {
namespace {

Results gather_op(const Call& call) {
  const auto& options = call.options<schema::GatherOptions>();
  const int64_t batch_axes = options.batch_dims() + (options.batch_dims() < 0 ? call[1].rank() : 0);
  // A vector of indices keeps the rank, so the order of the axes is free.
  if (call[1].rank() != 1 || batch_axes != 0) return gather(call[0], call[1], options.axis(), batch_axes);
  const WorkingOrder order({call[0]});
  return order.leave(gather(order.enter(call[0]), call[1], order.axis(options.axis())));
}

/// Inputs: indices, updates, shape. Updates to one place add up.
Results scatter_into_zeros(const Call& call) {
  return scatter_nd(expand_to(call[1].scalar(0), call[2]), call[0], call[1], BinaryKind::add);
}

/// Inputs: indices, shape, one value or one for each index, and the value of the other elements.
Results sparse_to_dense(const Call& call) {
  const Expr indices = call[0].rank() == 2 ? call[0] : reshape(call[0], {-1, 1});
  const Expr values = expand_to(call[2], slice(shape_of(indices), 0, 0, 1));
  return scatter_nd(expand_to(call[3], call[1]), indices, values);
}

/// Inputs: data, a block to write, and where that starts. The start is moved so that the block fits.
Results dynamic_update_slice(const Call& call) {
  const Shape shape = known_shape(call[0]);
  const Shape block = known_shape(call[1]);
  require(block.size() == shape.size() && !shape.empty(), "the update does not fit the data");
  Exprs places;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Expr start = clamp_between(cast(slice(call[2], 0, axis, 1), Element::i64), 0,
                                     static_cast<double>(shape[axis] - block[axis]));
    const Expr along = along_axis(start + arange(start, block[axis]), axis, std::ssize(shape));
    places.push_back(unsqueeze(broadcast(along, block), {-1}));
  }
  return scatter_nd(call[0], concat(places, -1), call[1]);
}

/// What a segment without elements gives.
double start_of(BinaryKind kind, Element element) {
  const double most = is_float(element) ? double{std::numeric_limits<float>::max()} : INT32_MAX;
  if (kind == BinaryKind::max) return is_float(element) ? -most : INT32_MIN;
  return kind == BinaryKind::min ? most : kind == BinaryKind::mul ? 1 : 0;
}

/// Combines the slices of input 0 that have the same number in input 1. A negative number drops its slice.
Expr combine_segments(const Call& call, BinaryKind kind, Expr count) {
  count = reshape(cast(count, Element::i64), {1});
  const Expr numbers = cast(call[1], Element::i64);
  const Expr row = slice(shape_of(call[0]), 0, numbers.rank(), call[0].rank() - numbers.rank());
  // A spare last segment takes what is dropped.
  const Expr sizes = concat({count + 1, row}, 0);
  const Expr places = unsqueeze(clamp(numbers, numbers.scalar(-1), {}), {-1});
  const Expr all =
      scatter_nd(expand_to(call[0].scalar(start_of(kind, call[0].element())), sizes), places, call[0], kind);
  return slice_between(all, 0, count.scalar(0), count);
}

template <BinaryKind kKind>
Results unsorted_segments(const Call& call) {
  return combine_segments(call, kKind, call[2]);
}

Results segment_sum(const Call& call) {
  return combine_segments(call, BinaryKind::add, reduce(ReduceKind::max, call[1], {0}) + 1);
}

Results unique(const Call& call) {
  const Exprs found = emit_all(Unique{0, false}, {call[0]});
  return Exprs{found[0], found[2]};
}

Results reverse_sequence(const Call& call) {
  const auto& options = call.options<schema::ReverseSequenceOptions>();
  return reverse_sequences(call[0], cast(call[1], Element::i64), options.time_axis(), options.batch_axis());
}

}  // namespace

Converters indexing_converters() {
  return {
      {"DYNAMIC_UPDATE_SLICE", dynamic_update_slice},
      {"EMBEDDING_LOOKUP", [](const Call& c) -> Results { return gather(c[1], c[0], 0); }},
      {"GATHER", gather_op},
      {"GATHER_ND", [](const Call& c) -> Results { return gather_nd(c[0], c[1]); }},
      {"REVERSE_SEQUENCE", reverse_sequence},
      {"SCATTER_ND", scatter_into_zeros},
      {"SEGMENT_SUM", segment_sum},
      {"SPARSE_TO_DENSE", sparse_to_dense},
      {"TOPK_V2", [](const Call& c) -> Results { return top_k_by(c[0], -1, c[1], true); }},
      {"UNIQUE", unique},
      {"UNSORTED_SEGMENT_MAX", unsorted_segments<BinaryKind::max>},
      {"UNSORTED_SEGMENT_MIN", unsorted_segments<BinaryKind::min>},
      {"UNSORTED_SEGMENT_PROD", unsorted_segments<BinaryKind::mul>},
      {"UNSORTED_SEGMENT_SUM", unsorted_segments<BinaryKind::add>},
      {"WHERE",
       [](const Call& c) -> Results {
         return transpose(emit(NonZero{}, {c[0]}), {1, 0});
       }},
  };
}

}  // namespace sluice::tflite
