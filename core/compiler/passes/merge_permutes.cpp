#include <algorithm>

#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/movement.hpp"

namespace sluice::passes {
namespace {

/// A permute moves no data exactly when its axes of size over 1 keep their order.
bool moves_data(const Shape& shape, Ints order) {
  std::erase_if(order, [&](int64_t axis) { return shape[axis] == 1; });
  return !std::ranges::is_sorted(order);
}

Values merge(Rewriter& g, const Op& op, const Values& inputs) {
  const auto* transpose = op.as<ops::Transpose>();
  if (transpose == nullptr) return {};
  Ints order = transpose->order;
  ValueId input = inputs[0];
  if (const auto inner = g.match<ops::Transpose>(input)) {
    input = inner.inputs[0];
    for (int64_t& axis : order) axis = inner->order[axis];
  }
  if (std::ranges::is_sorted(order)) return {input};
  return {g.add(ops::Transpose{order}, {input})};
}

Values to_reshape(Rewriter& g, const Op& op, const Values& inputs) {
  const auto* transpose = op.as<ops::Transpose>();
  if (transpose == nullptr) return {};
  const Shape& shape = g.shape(inputs[0]);
  if (!is_static(shape) || moves_data(shape, transpose->order)) return {};
  Shape permuted;
  for (const int64_t axis : transpose->order) permuted.push_back(shape[axis]);
  return {g.add(ops::Reshape{permuted}, inputs)};
}

}  // namespace

// Two sweeps, so that a link of a chain is not made a reshape before the next link has merged with it.
Graph merge_permutes(const Graph& graph, const Target& /*target*/) {
  return rewrite(rewrite(graph, merge), to_reshape);
}

}  // namespace sluice::passes
