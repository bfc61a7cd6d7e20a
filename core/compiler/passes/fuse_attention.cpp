#include "core/compiler/passes/links.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/quantise/narrowing.hpp"
#include "core/graph/ops/attention.hpp"
#include "core/graph/ops/movement.hpp"

#include <utility>

namespace sluice::passes {
namespace {

using ops::Expr;
using ops::StepKind;

constexpr int kMaxLinks = 10;  // between two of the three ops

/// The operand of a Transpose that swaps the last two axes and has no other use.
std::optional<ValueId> unswapped(const Rewriter& g, ValueId value) {
  const auto transpose = g.match_single_use<ops::Transpose>(value);
  if (!transpose || transpose->order.size() < 2) return std::nullopt;
  Ints order = transpose->order;
  std::swap(order.end()[-2], order.back());
  return std::ranges::is_sorted(order) ? std::optional(transpose.inputs[0]) : std::nullopt;
}

/// `value` as a chain on the result of a Start, where nothing else uses any value on the way. `is_swapped`,
/// if given, lets the way pass through swaps of the last two axes, and counts them.
template <class Start>
std::optional<Link> chain_from(Rewriter& g, ValueId value, bool* is_swapped, int depth = kMaxLinks) {
  if (g.match_single_use<Start>(value)) return Link{value};
  if (depth == 0 || !g.has_single_use(value) || g.producer(value) == nullptr) return std::nullopt;
  if (const std::optional<ValueId> before = is_swapped != nullptr ? unswapped(g, value) : std::nullopt) {
    *is_swapped = !*is_swapped;
    return chain_from<Start>(g, *before, is_swapped, depth - 1);
  }
  const Node node = *g.producer(value);
  for (const Link& link : links_of(g, node.op, node.inputs)) {
    if (is_swapped != nullptr && !link.extras.empty()) continue;
    if (std::optional<Link> found = chain_from<Start>(g, link.source, is_swapped, depth - 1)) {
      found->append(link);
      return found;
    }
  }
  return std::nullopt;
}

/// A bf16 holds any difference of two bytes exactly, so a quantised attention can run on those.
Expr on_levels(Rewriter& g, ops::Attention attention, Values operands, const Target& target) {
  std::vector<ops::ChainStep>& weights = attention.weights.steps;
  if (weights.size() < 2 || weights.back().kind != StepKind::convert || weights.end()[-2].to != Element::u8)
    return {};
  std::array<float, ops::Attention::kFirstExtra> scales{};
  for (size_t i = 0; i < scales.size(); ++i) {
    const ViewPath path(g, operands[i]);
    const std::optional<Quantised> bytes = dequantized(g, path.source());
    if (!bytes) return {};
    scales[i] = bytes->scale;
    const ops::Chain centre{{{.kind = StepKind::convert, .to = Element::f32, .zero = bytes->zero},
                             {StepKind::convert, Element::bf16}}};
    operands[i] = path.applied_to(g.add(centre, {bytes->value}));
  }
  attention.scores.steps.insert(attention.scores.steps.begin(),
                                {.kind = StepKind::affine, .scale = scales[0] * scales[1]});
  const float factor = std::exchange(weights.back().scale, 1) * scales[2];
  weights.push_back({StepKind::convert, Element::bf16});
  if (!runs_well(g, attention, operands, target)) return {};
  return ops::emit(ops::Chain{{{.kind = StepKind::affine, .scale = factor}}},
                   {{g, g.add(attention, operands)}});
}

/// Moves a factor on the queries or the keys to the scores, where it costs no pass over memory.
void absorb_factor(Rewriter& g, ValueId& operand, ops::Attention& attention) {
  const ViewPath path(g, operand);
  if (!g.has_single_use(path.source()) || g.producer(path.source()) == nullptr) return;
  const Node node = *g.producer(path.source());
  for (const Link& link : links_of(g, node.op, node.inputs)) {
    const std::vector<ops::ChainStep>& steps = link.chain.steps;
    if (steps.size() != 1 || steps[0].kind != StepKind::affine || steps[0].shift != 0 ||
        g.type(link.source) != g.type(path.source()))
      continue;
    operand = path.applied_to(link.source);
    attention.scores.steps.insert(attention.scores.steps.begin(), steps[0]);
    return;
  }
}

/// `side` is the operand of a MatMul that may be the weights. On the right, they are transposed.
Values fuse(Rewriter& g, const Values& inputs, size_t side, const Target& target) {
  bool is_swapped = false;
  const std::optional<Link> weights = chain_from<ops::Softmax>(g, inputs[side], &is_swapped);
  if (!weights || is_swapped != (side == 1)) return {};
  const auto softmax = g.match<ops::Softmax>(weights->source);
  if (softmax->logarithm || softmax->axis + 1 != std::ssize(g.shape(weights->source))) return {};
  const std::optional<Link> scores = chain_from<ops::MatMul>(g, softmax.inputs[0], nullptr);
  if (!scores) return {};

  Values operands = g.producer(scores->source)->inputs;
  if (operands.size() != 2 || !g.match<ops::MatMul>(scores->source)->epilogue.empty()) return {};
  const Expr values(g, inputs[1 - side]);
  operands.push_back((is_swapped ? ops::swap_axes(values, -1, -2) : values).id());
  if (is_swapped) g.count_uses(operands.back(), 1);
  const Shape queries = g.shape(operands[0]);
  const auto fits = [&](ValueId value) {
    const Type& type = g.type(value);
    return type.element == Element::f32 && type.is_static() && type.rank() == queries.size() &&
           std::equal(queries.begin(), queries.end() - 2, type.shape.begin()) && !g.constant(value);
  };
  if (!std::ranges::all_of(operands, fits)) return {};
  operands.insert(operands.end(), scores->extras.begin(), scores->extras.end());

  ops::Attention attention{scores->chain, weights->chain};
  Expr result = on_levels(g, attention, operands, target);
  if (!result && !runs_well(g, attention, operands, target)) return {};
  if (!result) {
    for (const size_t index : {0, 1}) absorb_factor(g, operands[index], attention);
    result = {g, g.add(attention, operands)};
  }
  return {(is_swapped ? ops::swap_axes(result, -1, -2) : result).id()};
}

}  // namespace

Graph fuse_attention(const Graph& graph, const Target& target) {
  return rewrite(graph, [&](Rewriter& g, const Op& op, const Values& inputs) {
    const auto* matmul = op.as<ops::MatMul>();
    if (matmul == nullptr || !matmul->epilogue.empty()) return Values{};
    const Values fused = fuse(g, inputs, 0, target);
    return fused.empty() ? fuse(g, inputs, 1, target) : fused;
  });
}

}  // namespace sluice::passes
