#include "core/compiler/quantise/narrowing.hpp"

#include <cmath>

#include "core/graph/ops/movement.hpp"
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

bool only_picks(const Node& node) {
  if (const auto* pool = node.op.as<ops::Pool>())
    return pool->kind == ops::PoolKind::max && pool->window.size.size() <= 2;
  if (const auto* resize = node.op.as<ops::Resize>())
    return ops::only_picks(*resize) && (resize->axes.empty() || resize->axes[0].axis >= 2);
  return is_one_of<ops::Concat, ops::Slice, ops::Reshape, ops::Transpose>(node.op);
}

void mark_picked_from(const Graph& graph, ValueMap<bool>& marked) {
  const auto is_sized = [&](ValueId value) {
    return graph.type(value).is_static() && graph.type(value).count() > 0;
  };
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!marked[node->outputs[0]] || !only_picks(*node) || !std::ranges::all_of(node->inputs, is_sized))
      continue;
    for (const ValueId input : node->inputs) marked[input] = true;
  }
}

bool is_plain_product(const Rewriter& g, const Op& op, const Values& inputs) {
  const auto* conv = op.as<ops::Conv>();
  const auto is_sized = [&](ValueId value) { return g.type(value).is_static() && g.type(value).count() > 0; };
  return (conv != nullptr ? conv->epilogue.empty()
                          : op.as<ops::MatMul>()->epilogue.empty() && g.type(inputs[1]).rank() == 2) &&
         std::ranges::all_of(inputs, is_sized);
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
