#pragma once

#include <tuple>

#include "core/graph/ops/expr.hpp"

// TFLite has channels last, and the graph's convolutions and pools have them first. Converters always take
// and give values in TFLite's order, so a convolution's result ends in a transposition. The next op works on
// what is behind that, and ends in one of its own. Those that are passed over have no user and are dropped,
// which leaves the graph that a channels-first file would give.

namespace sluice::tflite {

/// `transpose`, but merged with any transposition that made `x`.
ops::Expr permute(ops::Expr x, const Ints& order);

/// [batch, spatial axes..., channel] to [batch, channel, spatial axes...]
ops::Expr channels_first(ops::Expr x);
/// The reverse.
ops::Expr channels_last(ops::Expr x);

/// The order of axes in which an op that works in any order is computed: channels first if one of its
/// operands was, and else TFLite's.
class WorkingOrder {
 public:
  explicit WorkingOrder(const ops::Exprs& operands);

  /// An operand in this order. One of lower rank first gains leading axes, as in broadcasting.
  [[nodiscard]] ops::Expr enter(ops::Expr x) const;
  /// A result in TFLite's order again.
  [[nodiscard]] ops::Expr leave(ops::Expr y) const { return channels_first_ ? channels_last(y) : y; }
  /// Where one of TFLite's axes is in this order. It may count from the end.
  [[nodiscard]] int64_t axis(int64_t axis) const;
  [[nodiscard]] Ints axes(Ints axes) const;

 private:
  int64_t rank_ = 0;
  bool channels_first_ = false;
};

/// `function(operands...)`, for a function that treats every element alike.
template <class Function, class... Operands>
ops::Expr elementwise(Function function, Operands... operands) {
  const WorkingOrder order({operands...});
  // A braced list is evaluated from left to right, so every compiler builds the same graph.
  return order.leave(std::apply(function, std::tuple{order.enter(operands)...}));
}

}  // namespace sluice::tflite
