#include "core/import/tflite/quantised.hpp"

#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/import/tflite/channels.hpp"

namespace sluice::tflite {
namespace {

using namespace ops;
using Conversion = Expr (*)(Expr, Expr, Expr, int64_t);

/// Quantises or dequantises. The integers are of type `element`.
Expr convert_linear(Conversion conversion, Expr x, const Scales& given, Element element) {
  const WorkingOrder order({x});
  const int64_t count = std::ssize(given.scales);
  // A vector has one axis, whatever some converters write.
  const int64_t axis = count == 1 || x.rank() == 1 ? 0 : order.axis(given.axis);
  const Expr scales = x.with(Tensor::floats({count}, given.scales));
  const Expr zero_points = x.with(Tensor::ints(given.zero_points).cast(element));
  return order.leave(conversion(order.enter(x), scales, zero_points, axis));
}

/// The operands of the node that made `x`, or none if that is another op.
template <class T>
Exprs operands_of(Expr x) {
  const Node* node = x.graph().producer(x.id());
  return node != nullptr && node->op.as<T>() != nullptr ? exprs(x.graph(), node->inputs) : Exprs();
}

Op op_of(Expr x) { return x.graph().producer(x.id())->op; }

}  // namespace

Expr real_values(Expr stored, const schema::Tensor& tensor) {
  if (!is_quantised(tensor)) return stored;
  return convert_linear(dequantize, stored, *scales_of(tensor), stored.element());
}

Expr stored_values(Expr real, const schema::Tensor& tensor) {
  if (!is_quantised(tensor)) return real;
  return convert_linear(quantize, real, *scales_of(tensor), declared_type(tensor).element);
}

Expr round_to_levels(Expr real, const schema::Tensor& tensor) {
  if (!is_quantised(tensor)) return real;
  Scales given = *scales_of(tensor);
  Element element = declared_type(tensor).element;
  // The levels are the same in u8, which is what the integer kernels take.
  if (element == Element::i8) {
    element = Element::u8;
    for (int64_t& zero_point : given.zero_points) zero_point += 128;
  }
  return convert_linear(dequantize, convert_linear(quantize, real, given, element), given, element);
}

Expr dequantize_last(Expr x) {
  constexpr size_t kMaxMoves = 3;
  std::vector<Op> moves;
  Expr source = x;
  while (moves.size() < kMaxMoves) {
    Exprs moved = operands_of<Transpose>(source);
    if (moved.empty()) moved = operands_of<Reshape>(source);
    if (moved.empty()) break;
    moves.insert(moves.begin(), op_of(source));
    source = moved[0];
  }
  Exprs operands = operands_of<Dequantize>(source);
  if (moves.empty() || operands.empty() || operands[1].rank() != 0) return x;
  for (const Op& move : moves) operands[0] = emit(move, {operands[0]});
  return emit(Dequantize{}, operands);
}

// The compiler folds a Pad of floats itself, but cannot tell that the rounding after this one changes
// nothing.
Expr absorb_pad(Expr x, Window& window) {
  const Exprs after = operands_of<Dequantize>(x);
  const Exprs rounded = after.empty() ? Exprs() : operands_of<Quantize>(after[0]);
  const Exprs padded = rounded.empty() ? Exprs() : operands_of<Pad>(rounded[0]);
  if (padded.empty()) return x;
  const Expr source = dequantize_last(padded[0]);
  const Exprs before = operands_of<Dequantize>(source);
  const auto is_same = [&](size_t i) { return before[i].constant().bytes() == after[i].constant().bytes(); };
  const Pad pad = *op_of(rounded[0]).as<Pad>();
  const Tensor fill = padded[1].constant();
  if (before.empty() || !is_same(1) || !is_same(2) || pad.mode != PadMode::constant || !fill ||
      fill.to_floats()[0] != 0)
    return x;

  Window wider = window;
  for (size_t axis = 0; axis < pad.before.size(); ++axis) {
    if (pad.before[axis] == 0 && pad.after[axis] == 0) continue;
    if (axis < 2 || pad.before[axis] < 0 || pad.after[axis] < 0) return x;
    wider.pad_before[axis - 2] += pad.before[axis];
    wider.pad_after[axis - 2] += pad.after[axis];
  }
  window = wider;
  return source;
}

}  // namespace sluice::tflite
