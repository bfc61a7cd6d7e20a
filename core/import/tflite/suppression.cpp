#include <cmath>
#include <limits>

#include "core/graph/ops/detection.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/import/control.hpp"
#include "core/import/tflite/call.hpp"

// Non-maximum suppression. The inputs are boxes [count, 4] by two opposite corners, scores [count], the most
// boxes to keep, the overlap at which a box is dropped, and the score to exceed.

namespace sluice::tflite {
namespace {

/// The first two are as long as the most boxes to keep, and end in zeros.
struct Kept {
  Expr indices;
  Expr scores;
  Expr count;
};

Kept suppress(const Call& call, int64_t most) {
  // The op allows the overlap that it is given, and TFLite does not.
  const float allowed = std::nextafter(static_cast<float>(call.const_number(3)), -1.0F);
  const Expr limit = call.constant(Tensor::scalar(Element::i64, static_cast<double>(most)));
  const Expr rows = emit(NonMaxSuppression{}, {unsqueeze(call[0], {0}), unsqueeze(call[1], {0, 1}), limit,
                                               call[1].scalar(allowed), reshape(call[4], {})});
  const Expr indices = squeeze(slice(rows, 1, 2, 1), {1});
  const auto filled = [&](Expr list) {
    const Expr longer = pad(list, {0}, {most});
    return gather(longer, counting(0, most), 0);
  };
  return {filled(indices), filled(gather(call[1], indices, 0)), reshape(shape_of(indices), {})};
}

/// The intersection over union of each box with one of them. Corners are [count, 2].
Expr overlaps_with(Expr one, Expr low, Expr high) {
  const auto area = [](Expr sides) { return squeeze(reduce(ReduceKind::product, sides, {1}), {1}); };
  const Expr areas = area(high - low);
  const Expr shared_low = binary(BinaryKind::max, low, gather(low, one, 0));
  const Expr shared = area(relu(binary(BinaryKind::min, high, gather(high, one, 0)) - shared_low));
  const Expr either = areas + gather(areas, one, 0) - shared;
  return shared / clamp(either, either.scalar(std::numeric_limits<float>::min()), {});
}

/// Soft suppression: each box that is kept lowers the scores of the others, the more the more they overlap.
Kept suppress_softly(const Call& call, int64_t most, double sigma) {
  const double dropped_at = call.const_number(3);
  const int64_t count = known_shape(call[1]).at(0);
  const Expr corner = slice(call[0], 1, 0, 2);
  const Expr opposite = slice(call[0], 1, 2, 2);
  const Loop loop{{}, {{Feed::carried, 0}, {}, {}}, {{Collect::joined, 1}, {Collect::joined, 2}}};
  const Exprs operands{call.constant(Tensor::ints({most})),
                       call.constant(Tensor::scalar(Element::boolean, 1)), call[1],
                       binary(BinaryKind::min, corner, opposite), binary(BinaryKind::max, corner, opposite)};
  const Exprs ranked = add_loop(loop, operands, [&](Graph& /*body*/, const Exprs& inputs) -> Exprs {
    const Expr scores = inputs[0];
    const Expr best = arg_reduce(scores, 0);
    const Expr overlap = overlaps_with(best, inputs[1], inputs[2]);
    const Expr lowered = scores * unary(UnaryKind::exp, overlap * overlap * (-0.5 / sigma));
    const Expr is_best = equal(arange(scores, count), best);
    const Expr leaves = binary(BinaryKind::bit_or, is_best, less_equal(overlap.scalar(dropped_at), overlap));
    return {select(leaves, scores.scalar(-INFINITY), lowered), best, gather(scores, best, 0)};
  });
  const Expr counts = less(reshape(call[4], {}), ranked[1]);
  const auto filled = [&](Expr list) { return select(counts, list, list.scalar(0)); };
  return {filled(ranked[0]), filled(ranked[1]),
          reshape(reduce(ReduceKind::sum, cast(counts, Element::i32), {0}), {})};
}

int64_t most_kept(const Call& call) {
  constexpr int64_t kLimit = 1 << 20;
  const int64_t most = call.const_integer(2);
  require(most > 0 && most <= kLimit && call[1].rank() == 1, "cannot keep {} of the scores {}", most,
          to_string(call[1].type()));
  return most;
}

Results version_4(const Call& call) {
  const Kept kept = suppress(call, most_kept(call));
  return Exprs{kept.indices, kept.count};
}

Results version_5(const Call& call) {
  const double sigma = call.const_number(5);
  const Kept kept =
      sigma > 0 ? suppress_softly(call, most_kept(call), sigma) : suppress(call, most_kept(call));
  return Exprs{kept.indices, kept.scores, kept.count};
}

}  // namespace

Converters suppression_converters() {
  return {{"NON_MAX_SUPPRESSION_V4", version_4}, {"NON_MAX_SUPPRESSION_V5", version_5}};
}

}  // namespace sluice::tflite
