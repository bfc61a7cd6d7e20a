#include "core/compiler/passes/links.hpp"

#include <cmath>

#include "core/graph/ops/quantize.hpp"

namespace sluice::passes {
namespace {

using ops::BinaryKind;
using ops::ChainStep;
using ops::StepKind;

ChainStep multiply_step() { return {.kind = StepKind::combine, .combine = {BinaryKind::mul}}; }

/// A Quantize to u8 or a Dequantize from it, with constant scales and one zero point.
std::optional<Link> conversion_link(Rewriter& g, const Values& inputs, int64_t axis, Element to) {
  const Tensor scales = g.constant(inputs[1]);
  const Tensor zeros = g.constant(inputs[2]);
  if (!scales || !zeros || scales.element() != Element::f32 || zeros.element() != Element::u8 ||
      scales.count() == 0 || (to == Element::u8 && g.type(inputs[0]).element != Element::f32))
    return std::nullopt;
  const uint8_t zero = zeros.as<uint8_t>()[0];
  std::vector<float> factors = scales.to_floats();
  for (float& factor : factors) factor = to == Element::u8 ? 1 / factor : factor;
  if (std::ranges::count(zeros.as<uint8_t>(), zero) != zeros.count() ||
      !std::ranges::all_of(factors, [](float factor) { return std::isnormal(factor) && factor > 0; }))
    return std::nullopt;
  ChainStep convert{.kind = StepKind::convert, .to = to, .zero = zero};
  if (factors.size() == 1) {
    convert.scale = factors[0];
    return Link{inputs[0], {{convert}}};
  }
  const ops::Expr data(g, inputs[0]);
  const ops::Expr vector =
      ops::along_axis(data.with(Tensor::floats(scales.shape(), factors)), axis, data.rank());
  return Link{
      inputs[0],
      {to == Element::u8 ? std::vector{multiply_step(), convert} : std::vector{convert, multiply_step()}},
      {vector.id()}};
}

std::optional<Link> cast_link(const Rewriter& g, Element to, ValueId input) {
  const Element from = g.type(input).element;
  const bool narrows = from == Element::f32 && (to == Element::bf16 || to == Element::f16);
  if (!narrows && !(to == Element::f32 && from != to && ops::is_chain_element(from))) return std::nullopt;
  Link link{input, {{{StepKind::convert, to}}}};
  // Integer ops sum in floats, and then say so with a Cast.
  const auto before = g.match_single_use<ops::Cast>(input);
  if (from == Element::i32 && before && g.type(before.inputs[0]).element == Element::f32) {
    link.source = before.inputs[0];
    link.chain.steps.insert(link.chain.steps.begin(), {StepKind::convert, Element::i32});
  }
  return link;
}

std::optional<Link> sole_link(Rewriter& g, const Op& op, const Values& inputs) {
  if (const auto* chain = op.as<ops::Chain>())
    return Link{inputs[0], *chain, {inputs.begin() + 1, inputs.end()}};
  if (const auto* to = op.as<ops::Quantize>()) return conversion_link(g, inputs, to->axis, Element::u8);
  if (const auto* from = op.as<ops::Dequantize>())
    return conversion_link(g, inputs, from->axis, Element::f32);
  if (const auto* cast = op.as<ops::Cast>()) return cast_link(g, cast->to, inputs[0]);
  const auto* unary = op.as<ops::Unary>();
  if (unary == nullptr || g.type(inputs[0]).element != Element::f32) return std::nullopt;
  return Link{inputs[0], {{{.kind = StepKind::unary, .unary = *unary}}}};
}

std::optional<ChainStep> affine_step(BinaryKind kind, float constant) {
  if (!std::isnormal(constant) || !std::isnormal(1 / constant)) return std::nullopt;
  switch (kind) {
    case BinaryKind::add: return ChainStep{.kind = StepKind::affine, .shift = constant};
    case BinaryKind::sub: return ChainStep{.kind = StepKind::affine, .shift = -constant};
    case BinaryKind::mul: return ChainStep{.kind = StepKind::affine, .scale = constant};
    case BinaryKind::div: return ChainStep{.kind = StepKind::affine, .scale = 1 / constant};
    default: return std::nullopt;
  }
}

Link binary_link(Rewriter& g, BinaryKind kind, ValueId source, ValueId other) {
  if (const std::optional<float> constant = g.scalar(other)) {
    if (const std::optional<ChainStep> step = affine_step(kind, *constant)) return {source, {{*step}}};
  }
  ChainStep step{.kind = StepKind::combine, .combine = {kind}};
  Values extras{other};
  const std::optional<Link> narrow = widening_of(g, other);
  const auto product = g.match_single_use<ops::Binary>(other);
  // A narrow operand that is broadcast is small, and kernels repeat only floats.
  if (narrow && g.shape(other) == g.shape(source) && narrow->chain.steps[0].to == Element::f32 &&
      (narrow->extras.empty() || kind == BinaryKind::add)) {
    step.scale = narrow->chain.steps[0].scale;
    step.zero = narrow->chain.steps[0].zero;
    extras = narrow->extras;
    extras.insert(extras.begin(), narrow->source);
  } else if (kind == BinaryKind::add && product && product->kind == BinaryKind::mul &&
             g.constant(product.inputs[1])) {
    extras = product.inputs;
  }
  if (extras.size() == 2) step.kind = StepKind::add_product;
  return {source, {{step}}, extras};
}

}  // namespace

void Link::append(const Link& next) {
  chain.steps.insert(chain.steps.end(), next.chain.steps.begin(), next.chain.steps.end());
  extras.insert(extras.end(), next.extras.begin(), next.extras.end());
}

std::vector<Link> links_of(Rewriter& g, const Op& op, const Values& inputs) {
  const auto is_sized = [&](ValueId value) { return g.type(value).is_static() && g.type(value).count() > 0; };
  if (inputs.empty() || !std::ranges::all_of(inputs, is_sized)) return {};
  if (std::optional<Link> link = sole_link(g, op, inputs)) return {std::move(*link)};
  const auto* binary = op.as<ops::Binary>();
  if (binary == nullptr) return {};
  using enum BinaryKind;
  const Type result = op.infer(g.operands(inputs)).front();
  const BinaryKind kind = binary->kind;
  const bool commutes = kind == add || kind == mul || kind == min || kind == max;
  const size_t first = commutes && inputs[1] > inputs[0] ? 1 : 0;
  std::vector<Link> links;
  for (size_t tried = 0; result.element == Element::f32 && tried < (commutes ? 2 : 1); ++tried) {
    const size_t side = first ^ tried;
    if (g.type(inputs[side]) == result && !g.constant(inputs[side]))
      links.push_back(binary_link(g, kind, inputs[side], inputs[1 - side]));
  }
  return links;
}

std::optional<Link> widening_of(Rewriter& g, ValueId value) {
  const Node* producer = g.producer(value);
  if (producer == nullptr || !is_one_of<ops::Dequantize, ops::Cast>(producer->op) ||
      g.type(value).element != Element::f32)
    return std::nullopt;
  const Node node = *producer;
  std::vector<Link> links = links_of(g, node.op, node.inputs);
  return links.empty() ? std::nullopt : std::optional(std::move(links[0]));
}

}  // namespace sluice::passes
