#include "core/import/tflite/channels.hpp"

#include <algorithm>

#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/support.hpp"

namespace sluice::tflite {
namespace {

using namespace ops;

const Transpose* transposition_of(Expr x) {
  const Node* node = x.graph().producer(x.id());
  return node == nullptr ? nullptr : node->op.as<Transpose>();
}

Ints to_first(int64_t rank) { return joined({0, rank - 1}, counting(1, rank - 1)); }
Ints to_last(int64_t rank) { return joined(joined({0}, counting(2, rank)), {1}); }

}  // namespace

Expr permute(Expr x, const Ints& order) {
  Ints merged = resolve_axes(order, x.rank());
  require(std::ssize(merged) == x.rank(), "an order of {} axes does not fit {}", merged.size(), x.rank());
  const Transpose* before = transposition_of(x);
  if (before == nullptr) return transpose(x, merged);
  for (int64_t& axis : merged) axis = before->order[axis];
  return transpose({x.graph(), x.graph().producer(x.id())->inputs[0]}, merged);
}

Expr channels_first(Expr x) { return permute(x, to_first(x.rank())); }

// Not merged, so that the next op finds it.
Expr channels_last(Expr x) { return transpose(x, to_last(x.rank())); }

WorkingOrder::WorkingOrder(const Exprs& operands) {
  for (const Expr operand : operands) rank_ = std::max(rank_, operand.rank());
  channels_first_ = rank_ >= 4 && std::ranges::any_of(operands, [&](Expr operand) {
                      const Transpose* last = transposition_of(operand);
                      return last != nullptr && last->order == to_last(rank_);
                    });
}

Expr WorkingOrder::enter(Expr x) const {
  if (!channels_first_ || x.rank() == 0) return x;
  return channels_first(unsqueeze(x, counting(0, rank_ - x.rank())));
}

int64_t WorkingOrder::axis(int64_t axis) const {
  axis = resolve_axis(axis, rank_);
  return channels_first_ ? to_last(rank_)[axis] : axis;
}

Ints WorkingOrder::axes(Ints axes) const {
  for (int64_t& each : axes) each = axis(each);
  return axes;
}

}  // namespace sluice::tflite
