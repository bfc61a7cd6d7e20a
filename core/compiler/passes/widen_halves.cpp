#include <algorithm>

#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/linear.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/graph/ops/spatial.hpp"
#include "core/graph/ops/warp.hpp"

namespace sluice::passes {
namespace {

bool is_half(Element element) { return element == Element::f16 || element == Element::bf16; }

/// Ops whose attributes name no element type, and whose float result has the type of their float operands.
bool can_widen(const Op& op) {
  return is_view_op(op) ||
         is_one_of<ops::Unary, ops::Binary, ops::Select, ops::Conv, ops::Pool, ops::Resize, ops::MatMul,
                   ops::Reduce, ops::Softmax, ops::Normalize, ops::Concat, ops::Pad, ops::GridSample,
                   ops::Cumulate, ops::ArgReduce, ops::GatherElements>(op);
}

}  // namespace

Graph widen_halves(const Graph& graph, const Target& /*target*/) {
  // The f32 version of each 16-bit value. A Cast in the file has none, so it still rounds.
  ValueMap<std::optional<ValueId>> in_f32;
  return rewrite(graph, [&](Rewriter& g, const Op& op, const Values& inputs) -> Values {
    const auto half = std::ranges::find_if(inputs, [&](ValueId v) { return is_half(g.type(v).element); });
    if (half == inputs.end() || !can_widen(op)) return {};
    const Element narrow = g.type(*half).element;
    in_f32.grow(g);
    Values wide = inputs;
    for (ValueId& value : wide) {
      if (!is_half(g.type(value).element)) continue;
      std::optional<ValueId>& widened = in_f32[value];
      if (!widened) widened = g.add(ops::Cast{Element::f32}, {value});
      value = *widened;
    }
    const ValueId computed = g.add(op, wide);
    if (g.type(computed).element != Element::f32) return {computed};
    const ValueId result = g.add(ops::Cast{narrow}, {computed});
    in_f32.grow(g);
    in_f32[result] = computed;
    return {result};
  });
}

}  // namespace sluice::passes
