#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/spatial.hpp"

namespace sluice::passes {
namespace {

Values fold(Rewriter& g, const Op& op, Values inputs) {
  const auto* conv = op.as<ops::Conv>();
  if (conv == nullptr) return {};
  const auto pad = g.match<ops::Pad>(inputs[0]);
  if (!pad || pad->mode != ops::PadMode::constant || g.scalar(pad.inputs[1]) != 0.0F) return {};

  ops::Conv padded = *conv;
  for (size_t axis = 0; axis < pad->before.size(); ++axis) {
    const int64_t before = pad->before[axis];
    const int64_t after = pad->after[axis];
    if (before == 0 && after == 0) continue;
    if (axis < 2 || before < 0 || after < 0) return {};
    padded.window.pad_before[axis - 2] += before;
    padded.window.pad_after[axis - 2] += after;
  }
  inputs[0] = pad.inputs[0];
  return {g.add(padded, inputs)};
}

}  // namespace

Graph fold_pads(const Graph& graph, const Target& /*target*/) { return rewrite(graph, fold); }

}  // namespace sluice::passes
