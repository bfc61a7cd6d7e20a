#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/elementwise.hpp"
#include "core/graph/ops/movement.hpp"

namespace sluice::passes {
namespace {

Values simplify_reshape(Rewriter& g, const Shape& shape, ValueId input) {
  if (const auto inner = g.match<ops::Reshape>(input)) input = inner.inputs[0];
  return {g.shape(input) == shape ? input : g.add(ops::Reshape{shape}, {input})};
}

Values simplify_slice(Rewriter& g, ops::Slice slice, ValueId input) {
  if (element_count(slice.sizes) == 0) return {};
  for (size_t axis = 0; axis < slice.sizes.size(); ++axis) {
    if (slice.sizes[axis] == 1) slice.steps[axis] = 1;
  }
  if (const auto inner = g.match<ops::Slice>(input)) {
    input = inner.inputs[0];
    for (size_t axis = 0; axis < slice.sizes.size(); ++axis) {
      slice.starts[axis] = inner->starts[axis] + slice.starts[axis] * inner->steps[axis];
      slice.steps[axis] *= inner->steps[axis];
    }
  }
  if (slice.sizes == g.shape(input) && all_equal(slice.steps, 1)) return {input};
  return {g.add(slice, {input})};
}

/// The one slice that two make, if the second goes on where the first ends.
std::optional<ValueId> rejoined(Rewriter& g, ValueId first, ValueId second, int64_t axis) {
  const auto before = g.match<ops::Slice>(first);
  const auto after = g.match<ops::Slice>(second);
  if (!before || !after || before.inputs[0] != after.inputs[0] || !all_equal(before->steps, 1) ||
      !all_equal(after->steps, 1))
    return std::nullopt;
  ops::Slice both = *before.op;
  Ints next = both.starts;
  next[axis] += both.sizes[axis];
  both.sizes[axis] += after->sizes[axis];
  if (after->starts != next || element_count(both.sizes) == 0) return std::nullopt;
  return simplify_slice(g, both, before.inputs[0])[0];
}

Values simplify_concat(Rewriter& g, const ops::Concat& concat, Values inputs) {
  std::erase_if(inputs, [&](ValueId value) { return g.shape(value)[concat.axis] == 0; });
  Values parts;
  for (const ValueId input : inputs) {
    const std::optional<ValueId> both =
        parts.empty() ? std::nullopt : rejoined(g, parts.back(), input, concat.axis);
    (both ? parts.back() : parts.emplace_back()) = both.value_or(input);
  }
  return parts.size() <= 1 ? parts : Values{g.add(concat, parts)};
}

/// x + 0, x - 0, x * 1 and x / 1.
Values simplify_binary(const Rewriter& g, ops::BinaryKind kind, const Values& inputs) {
  using enum ops::BinaryKind;
  if (kind != add && kind != sub && kind != mul && kind != div) return {};
  const float neutral = kind == add || kind == sub ? 0.0F : 1.0F;
  const auto is_neutral = [&](ValueId constant, ValueId other) {
    return g.scalar(constant) == neutral && g.type(constant).rank() <= g.type(other).rank();
  };
  if (is_neutral(inputs[1], inputs[0])) return {inputs[0]};
  if ((kind == add || kind == mul) && is_neutral(inputs[0], inputs[1])) return {inputs[1]};
  return {};
}

Values simplify_node(Rewriter& g, const Op& op, const Values& inputs) {
  if (const auto* reshape = op.as<ops::Reshape>()) return simplify_reshape(g, reshape->shape, inputs[0]);
  if (const auto* slice = op.as<ops::Slice>()) return simplify_slice(g, *slice, inputs[0]);
  if (const auto* concat = op.as<ops::Concat>()) return simplify_concat(g, *concat, inputs);
  if (const auto* binary = op.as<ops::Binary>()) return simplify_binary(g, binary->kind, inputs);
  if (const auto* broadcast = op.as<ops::Broadcast>()) {
    const Type& type = g.type(inputs[0]);
    if (type.is_static() && type.count() == element_count(broadcast->shape)) {
      return simplify_reshape(g, broadcast->shape, inputs[0]);
    }
  } else if (const auto* cast = op.as<ops::Cast>()) {
    if (g.type(inputs[0]).element == cast->to) return {inputs[0]};
  } else if (const auto* pad = op.as<ops::Pad>()) {
    if (all_equal(pad->before, 0) && all_equal(pad->after, 0)) return {inputs[0]};
  }
  return {};
}

}  // namespace

Graph simplify(const Graph& graph, const Target& /*target*/) { return rewrite(graph, simplify_node); }

}  // namespace sluice::passes
