#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/expr.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/spatial.hpp"

// A pointwise convolution of a concat is the sum of one for each part, and it commutes with resampling. So
// the part that a feature pyramid enlarges is convolved while it is still small.

namespace sluice::passes {
namespace {

using ops::Expr;

constexpr int64_t kMinChannels = 8;  // fewer do not pay for the extra command

int64_t pixels(const Shape& shape) { return element_count(std::span(shape).subspan(2)); }

/// Whether each result's weights add up to 1, so that resizing a single pixel is a broadcast.
bool averages(const ops::Resize& resize) {
  return std::ranges::all_of(resize.axes, [](const ops::ResampledAxis& table) {
    for (auto first = table.weights.begin(); first != table.weights.end(); first += table.taps) {
      if (std::fabs(std::accumulate(first, first + table.taps, -1.0)) > 1e-6) return false;
    }
    return true;
  });
}

/// The node that enlarges the image of a value, if there is one.
const Node* upsampler_of(const Graph& g, ValueId value) {
  const Node* node = g.producer(value);
  if (node == nullptr || !is_one_of<ops::Resize, ops::Broadcast>(node->op)) return nullptr;
  const Shape& from = g.shape(node->inputs[0]);
  const Shape& to = g.shape(value);
  const auto* resize = node->op.as<ops::Resize>();
  const bool fits = from.size() == to.size() && from[0] == to[0] && from[1] == to[1] &&
                    from[1] >= kMinChannels && 2 * pixels(from) <= pixels(to) &&
                    (resize == nullptr || (!resize->axes.empty() && resize->axes[0].axis >= 2));
  return fits ? node : nullptr;
}

Values hoist(Rewriter& g, const Op& op, const Values& inputs, const Target& target) {
  const auto* conv = op.as<ops::Conv>();
  if (conv == nullptr || !is_pointwise(*conv) || !conv->epilogue.empty() || !g.constant(inputs[1])) return {};
  const Type data = g.type(inputs[0]);
  const auto concat = g.match<ops::Concat>(inputs[0]);
  if (!concat || concat->axis != 1 || data.element != Element::f32 || !data.is_static()) return {};
  if (data.count() < target.command_cost / std::max<int64_t>(g.shape(inputs[1])[0], 1)) return {};
  const auto enlarged =
      std::ranges::count_if(concat.inputs, [&](ValueId v) { return upsampler_of(g, v) != nullptr; });
  if (enlarged == 0 || enlarged == std::ssize(concat.inputs)) return {};

  const Expr weights(g, inputs[1]);
  const Expr no_bias = weights.with(Tensor(g.type(inputs[2])));
  ops::Exprs rest;
  ops::Exprs rest_weights;
  ops::Exprs terms;
  int64_t channel = 0;
  for (const Expr part : ops::exprs(g, concat.inputs)) {
    const Expr own = ops::slice(weights, 1, channel, part.size(1));
    channel += part.size(1);
    if (const Node* node = upsampler_of(g, part.id())) {
      const Op spread = node->op;
      const Expr small = ops::emit(op, {Expr(g, node->inputs[0]), own, no_bias});
      const auto* resize = spread.as<ops::Resize>();
      const bool broadcasts = resize == nullptr || (pixels(small.shape()) == 1 && averages(*resize));
      terms.push_back(broadcasts ? small : ops::emit(spread, {small}));
    } else {
      rest.push_back(part);
      rest_weights.push_back(own);
    }
  }
  Expr sum = ops::emit(op, {ops::concat(rest, 1), ops::concat(rest_weights, 1), Expr(g, inputs[2])});
  for (const Expr term : terms) sum = sum + term;
  return {sum.id()};
}

}  // namespace

Graph hoist_upsampling(const Graph& graph, const Target& target) {
  return rewrite(
      graph, [&](Rewriter& g, const Op& op, const Values& inputs) { return hoist(g, op, inputs, target); });
}

}  // namespace sluice::passes
