#include "core/compiler/quantise/narrowing.hpp"

#include <cmath>

#include "core/graph/ops/quantize.hpp"

namespace sluice::passes {

std::optional<Quantised> quantisation(const Rewriter& g, const Values& inputs) {
  const std::optional<float> scale = g.scalar(inputs[1]);
  const Tensor& zero = g.constant(inputs[2]);
  if (!scale || !std::isnormal(*scale) || *scale < 0 || !zero || zero.element() != Element::u8)
    return std::nullopt;
  return Quantised{inputs[0], *scale, zero.as<uint8_t>()[0]};
}

std::optional<Quantised> dequantized(const Rewriter& g, ValueId value) {
  const auto dequantize = g.match<ops::Dequantize>(value);
  return dequantize ? quantisation(g, dequantize.inputs) : std::nullopt;
}

ops::Expr as_image(ops::Expr matrix) {
  return ops::transpose(ops::reshape(matrix, {1, -1, 1, matrix.size(-1)}), {0, 3, 1, 2});
}

ops::Expr as_matrix(ops::Expr image, const Shape& shape) {
  return ops::reshape(ops::transpose(image, {0, 2, 3, 1}), shape);
}

ops::Expr as_filters(ops::Expr matrix) { return ops::unsqueeze(ops::swap_axes(matrix, 0, 1), {2, 3}); }

ops::Window pointwise_window() { return {{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}; }

}  // namespace sluice::passes
