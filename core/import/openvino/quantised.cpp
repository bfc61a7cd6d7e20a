#include <algorithm>
#include <cmath>

#include "core/graph/ops/quantize.hpp"
#include "core/import/openvino/call.hpp"

// FakeQuantize, and the Convert, Subtract and Multiply that spell out a Dequantize.

namespace sluice::openvino {
namespace {

/// The one axis of `x` along which a constant varies (0 if it does not vary), if there is only one.
std::optional<int64_t> sole_axis(Expr parameter, Expr x) {
  if (!parameter.constant() || !x.is_static() || !broadcasts_to(parameter.shape(), x.shape()))
    return std::nullopt;
  const int64_t count = parameter.type().count();
  if (count == 1) return 0;
  const Shape shape = parameter.shape();
  const auto found = std::ranges::find(shape, count);
  if (count == 0 || found == shape.end()) return std::nullopt;
  return x.rank() - (shape.end() - found);
}

/// A constant as integers of that type, if it holds such values, give or take the noise of computing them.
Expr as_integers(Expr constant, Element element) {
  constexpr float kSlack = 1e-4F;
  const Expr integers = cast(unary(UnaryKind::round, constant), element);
  const Tensor errors = unary(UnaryKind::abs, cast(integers, constant.element()) - constant).constant();
  return errors && std::ranges::all_of(errors.to_floats(), [&](float error) { return error <= kSlack; })
             ? integers
             : Expr();
}

/// The integers from `-offset` on stand for `steps + 1` evenly spaced numbers from `low` to `high`.
struct Grid {
  Grid(Expr low, Expr high, double steps, Element element, double offset) : scale((high - low) / steps) {
    zero_point = as_integers(unary(UnaryKind::neg, low / scale) - offset, element);
    if (zero_point) return;
    zero_point = low.with(Tensor::scalar(element, -offset));
    shift = low;
  }

  Expr scale;
  Expr zero_point;
  Expr shift;  ///< present if 0 is not one of the numbers
};

/// As Quantize and Dequantize, where those compute the same.
Expr through_bytes(const Call& call, int64_t levels) {
  Expr x = call[0];
  if (levels > 256 || x.element() != Element::f32) return {};
  const std::optional<int64_t> in_axis = sole_axis(call[2] - call[1], x);
  const std::optional<int64_t> out_axis = sole_axis(call[4] - call[3], x);
  if (!in_axis || !out_axis ||
      !std::ranges::all_of((call[2] - call[1]).constant().to_floats(), [](float width) { return width > 0; }))
    return {};
  // Weights are signed, and the data is not, as integer kernels want them.
  const Element element = x.constant() ? Element::i8 : Element::u8;
  const int64_t offset = x.constant() ? levels / 2 : 0;
  const Grid in(call[1], call[2], static_cast<double>(levels - 1), element, static_cast<double>(offset));
  const Grid out(call[3], call[4], static_cast<double>(levels - 1), element, static_cast<double>(offset));
  if (levels < 256) x = clamp(x, call[1], call[2]);
  const Expr bytes = quantize(in.shift ? x - in.shift : x, in.scale, in.zero_point, *in_axis);
  const Expr y = dequantize(bytes, out.scale, out.zero_point, *out_axis);
  return out.shift ? y + out.shift : y;
}

Results fake_quantize(const Call& call) {
  const int64_t levels = call->integer("levels");
  require(levels >= 2, "there cannot be {} levels", levels);
  if (const Expr y = through_bytes(call, levels)) return y;
  const Expr x = call[0];
  const auto steps = static_cast<double>(levels - 1);
  const Expr level = unary(UnaryKind::round, (x - call[1]) / (call[2] - call[1]) * steps);
  const Expr inside = level / steps * (call[4] - call[3]) + call[3];
  const Expr not_below = select(less(binary(BinaryKind::max, call[1], call[2]), x), call[4], inside);
  return select(less_equal(x, binary(BinaryKind::min, call[1], call[2])), call[3], not_below);
}

Results convert_to(const Call& call, Element element) {
  const Expr x = call[0];
  const Expr y = cast(x, element);
  if (element == Element::f32 && (x.element() == Element::i8 || x.element() == Element::u8))
    call.context().centred[y.id()] = {x};
  return y;
}

Centred origin_of(const Call& call) {
  const auto found = call.context().centred.find(call[0].id());
  return found == call.context().centred.end() ? Centred() : found->second;
}

Results subtract(const Call& call) {
  const Expr y = broadcasting(BinaryKind::sub, call);
  if (const Centred from = origin_of(call);
      from.integers && !from.zero_point && sole_axis(call[1], call[0])) {
    if (const Expr zero = as_integers(call[1], from.integers.element()))
      call.context().centred[y.id()] = {from.integers, zero};
  }
  return y;
}

Results multiply(const Call& call) {
  if (const Centred from = origin_of(call); from.integers && from.integers.constant() && call[1].constant()) {
    const Expr scale = from.zero_point
                           ? broadcast(call[1], broadcast_shapes(call[1].shape(), from.zero_point.shape()))
                           : call[1];
    if (const std::optional<int64_t> axis = sole_axis(scale, call[0]))
      return dequantize(from.integers, scale, from.zero_point, *axis);
  }
  return broadcasting(BinaryKind::mul, call);
}

}  // namespace

Converters quantised_converters() {
  return {
      {"Convert",
       [](const Call& call) { return convert_to(call, computed_as(call->element("destination_type"))); }},
      {"ConvertLike", [](const Call& call) { return convert_to(call, call[1].element()); }},
      {"FakeQuantize", fake_quantize},
      {"Multiply", multiply},
      {"Subtract", subtract},
  };
}

}  // namespace sluice::openvino
