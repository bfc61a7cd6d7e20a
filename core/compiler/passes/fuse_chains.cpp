#include <cmath>

#include "core/compiler/choice.hpp"
#include "core/compiler/passes/links.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/view_path.hpp"
#include "core/graph/ops/narrow.hpp"
#include "core/graph/ops/quantize.hpp"

// A node that only widens is not fused with what comes before it until nothing else will have it. Each of its
// users first gets the chance to read the narrow value instead.

namespace sluice::passes {
namespace {

using ops::ChainStep;
using ops::Expr;
using ops::NarrowConv;
using ops::StepKind;

constexpr size_t kMaxSteps = 24;

/// Whether a positive factor may come before the step instead of after it.
bool is_homogeneous(const ChainStep& step) {
  const ops::Unary& unary = step.unary;
  return step.kind == StepKind::unary &&
         (unary.kind == ops::UnaryKind::leaky_relu ||
          (unary.kind == ops::UnaryKind::clip && unary.alpha == 0 && unary.beta == INFINITY));
}

/// Moves a link's first step into the scales and the bias, if that is a constant for each channel.
void fold_first_step(Rewriter& g, const NarrowConv& conv, Values& operands, Link& link) {
  const ChainStep& step = link.chain.steps[0];
  if (step.kind != StepKind::combine || step.zero != 0 || step.scale != 1) return;
  const Tensor constant = g.constant(link.extras[0]);
  const Expr bias(g, operands[2]);
  const size_t from_end = g.type(operands[0]).rank() - 1;
  if (!constant || constant.element() != Element::f32 || constant.count() != bias.size(0) ||
      constant.shape().size() < from_end ||
      constant.shape().end()[-static_cast<int>(from_end)] != bias.size(0))
    return;
  const Expr vector = bias.with(constant.reshaped({constant.count()}));
  const auto is_positive = [](float factor) { return factor > 0 && std::isfinite(factor); };
  if (step.combine.kind == ops::BinaryKind::add && conv.chain.steps.empty()) {
    operands[2] = (bias + vector).id();
  } else if (step.combine.kind == ops::BinaryKind::mul &&
             std::ranges::all_of(conv.chain.steps, is_homogeneous) &&
             (conv.chain.steps.empty() || std::ranges::all_of(constant.as<float>(), is_positive))) {
    operands[2] = (bias * vector).id();
    operands[NarrowConv::kScales] = (Expr(g, operands[NarrowConv::kScales]) * vector).id();
  } else {
    return;
  }
  link.chain.steps.erase(link.chain.steps.begin());
  link.extras.erase(link.extras.begin());
}

/// Makes the link a part of the NarrowConv or the Chain that gives its source.
Values append_to_producer(Rewriter& g, Link link, const Target& target) {
  const ViewPath path(g, link.source);
  if (!g.match_single_use<NarrowConv>(path.source()) && !g.match_single_use<ops::Chain>(path.source()))
    return {};
  for (ValueId& extra : link.extras) {
    const std::optional<ValueId> carried = path.carried_back(extra);
    if (!carried) return {};
    extra = *carried;
  }
  Node node = *g.producer(path.source());
  const auto* conv = node.op.as<NarrowConv>();
  if (conv != nullptr) fold_first_step(g, *conv, node.inputs, link);
  Link whole{{}, conv != nullptr ? conv->chain : *node.op.as<ops::Chain>(), node.inputs};
  whole.append(link);
  const Op fused = conv != nullptr ? Op(NarrowConv{conv->conv, whole.chain}) : Op(whole.chain);
  if (whole.chain.steps.size() > kMaxSteps || !runs_well(g, fused, whole.extras, target)) return {};
  g.set_label(node.label);
  return {path.applied_to(g.add(fused, whole.extras))};
}

Values as_chain(Rewriter& g, const Link& link, const Target& target) {
  Values operands = link.extras;
  operands.insert(operands.begin(), link.source);
  return runs_well(g, link.chain, operands, target) ? Values{g.add(link.chain, operands)} : Values{};
}

bool widens(const Rewriter& g, const Op& op, const Values& inputs) {
  return is_one_of<ops::Dequantize, ops::Cast>(op) && op.infer(g.operands(inputs))[0].element == Element::f32;
}

Values fuse(Rewriter& g, const Op& op, const Values& inputs, const Target& target) {
  if (widens(g, op, inputs)) return {};
  std::vector<Link> links = links_of(g, op, inputs);
  for (Link& link : links) {
    const bool is_only_user = g.has_single_use(link.source);
    if (std::optional<Link> widening = widening_of(g, link.source)) {
      widening->append(link);
      link = std::move(*widening);
    }
    Values fused = is_only_user ? append_to_producer(g, link, target) : Values{};
    if (!fused.empty()) return fused;
  }
  // A chain of its own is worth having only if it reads something narrow.
  for (const Link& link : links) {
    const auto is_narrow = [&](ValueId value) { return g.type(value).element != Element::f32; };
    const bool converts = link.chain.steps[0].to == Element::i32 || is_narrow(link.source) ||
                          std::ranges::any_of(link.extras, is_narrow);
    Values chain = converts ? as_chain(g, link, target) : Values{};
    if (!chain.empty()) return chain;
  }
  return {};
}

}  // namespace

Graph fuse_chains(const Graph& graph, const Target& target) {
  const Graph but_widenings = rewrite(
      graph, [&](Rewriter& g, const Op& op, const Values& inputs) { return fuse(g, op, inputs, target); });
  return rewrite(but_widenings, [&](Rewriter& g, const Op& op, const Values& inputs) {
    const std::vector<Link> links = widens(g, op, inputs) ? links_of(g, op, inputs) : std::vector<Link>();
    if (links.empty()) return Values{};
    const Values fused = append_to_producer(g, links[0], target);
    const bool is_lone_cast = op.as<ops::Cast>() != nullptr && links[0].chain.steps.size() == 1;
    return fused.empty() && !is_lone_cast ? as_chain(g, links[0], target) : fused;
  });
}

}  // namespace sluice::passes
