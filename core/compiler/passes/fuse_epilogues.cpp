#include "core/compiler/passes/passes.hpp"
#include "core/compiler/view_path.hpp"
#include "core/graph/ops/linear.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/spatial.hpp"

namespace sluice::passes {
namespace {

constexpr size_t kMaxSteps = 8;

struct Fusion {
  ValueId value{};  // the producer's result
  ops::EpilogueStep step;
  Values extras;
};

template <class Producer>
Values fuse_into(Rewriter& g, const Fusion& fusion, const Target& target) {
  auto producer = g.match_single_use<Producer>(fusion.value);
  if (!producer) return {};
  Producer extended = *producer.op;
  if (extended.epilogue.size() >= kMaxSteps) return {};
  extended.epilogue.push_back(fusion.step);
  producer.inputs.insert(producer.inputs.end(), fusion.extras.begin(), fusion.extras.end());

  // A step that the fast kernel lacks must not cost the producer that kernel.
  const Op fused = extended;
  const std::vector<Operand> operands = g.operands(producer.inputs);
  if (!std::ranges::all_of(operands, &Type::is_static, &Operand::type)) return {};
  if (target.choose({fused, operands, Types{g.type(fusion.value)}}).fallback) return {};
  g.set_label(g.producer(fusion.value)->label);
  return {g.add(fused, producer.inputs)};
}

/// Only a convolution is reached through views: its result is in one layout, whatever follows it.
Values fuse_through_views(Rewriter& g, Fusion fusion, const Target& target) {
  const ViewPath path(g, fusion.value);
  if (!g.match_single_use<ops::Conv>(path.source())) return {};
  for (ValueId& extra : fusion.extras) {
    const std::optional<ValueId> carried = path.carried_back(extra);
    if (!carried) return {};
    extra = *carried;
  }
  fusion.value = path.source();
  const Values fused = fuse_into<ops::Conv>(g, fusion, target);
  return fused.empty() ? fused : Values{path.applied_to(fused[0])};
}

/// An activation of a concat goes into its parts, if they are all convolutions that take it.
Values fuse_into_parts(Rewriter& g, const Fusion& fusion, const Target& target) {
  auto concat = g.match_single_use<ops::Concat>(fusion.value);
  if (!concat || fusion.step.combines) return {};
  const Op op = *concat.op;
  const std::string label = g.producer(fusion.value)->label;
  for (ValueId& part : concat.inputs) {
    const Values fused = fuse_through_views(g, {part, fusion.step}, target);
    if (fused.empty()) return {};
    g.count_uses(part = fused[0], 1);
  }
  g.set_label(label);
  return {g.add(op, concat.inputs)};
}

Values fuse(Rewriter& g, const Fusion& fusion, const Target& target) {
  Values fused =
      target.fuses_chains ? fuse_through_views(g, fusion, target) : fuse_into<ops::Conv>(g, fusion, target);
  if (fused.empty() && target.fuses_chains) fused = fuse_into_parts(g, fusion, target);
  if (fused.empty()) fused = fuse_into<ops::MatMul>(g, fusion, target);
  if (fused.empty()) fused = fuse_into<ops::Normalize>(g, fusion, target);
  return fused;
}

Values fuse_binary(Rewriter& g, const ops::Binary& binary, const Values& inputs, const Target& target) {
  using enum ops::BinaryKind;
  const bool commutes = binary.kind == add || binary.kind == mul || binary.kind == min || binary.kind == max;
  const Type result = binary.infer(g.operands(inputs)).front();
  // The later producer first: the earlier one's result is then already there, and lives no longer.
  const size_t first = commutes && inputs[1] > inputs[0] ? 1 : 0;
  for (size_t tried = 0; tried < (commutes ? 2 : 1); ++tried) {
    const size_t side = first ^ tried;
    if (g.type(inputs[side]) != result) continue;
    Values fused = fuse(g, {inputs[side], {true, {}, binary}, {inputs[1 - side]}}, target);
    if (!fused.empty()) return fused;
  }
  return {};
}

}  // namespace

Graph fuse_epilogues(const Graph& graph, const Target& target) {
  return rewrite(graph, [&](Rewriter& g, const Op& op, const Values& inputs) -> Values {
    if (inputs.empty() || g.type(inputs[0]).element != Element::f32) return {};
    if (const auto* unary = op.as<ops::Unary>()) return fuse(g, {inputs[0], {false, *unary}}, target);
    if (const auto* binary = op.as<ops::Binary>()) return fuse_binary(g, *binary, inputs, target);
    return {};
  });
}

}  // namespace sluice::passes
