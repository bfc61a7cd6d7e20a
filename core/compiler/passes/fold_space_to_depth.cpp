#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/narrow.hpp"

namespace sluice::passes {
namespace {

/// Every `step`-th pixel of `source`, in each of its phases, stacked on the channel axis.
struct SpaceToDepth {
  ValueId source{};
  int64_t step = 0;
  std::vector<std::pair<int64_t, int64_t>> phases;  // row and column, in the order of stacking
};

std::optional<SpaceToDepth> match_space_to_depth(const Rewriter& g, ValueId value) {
  const auto concat = g.match_single_use<ops::Concat>(value);
  if (!concat || concat->axis != 1 || g.type(value).rank() != 4) return std::nullopt;
  const auto first = g.match<ops::Slice>(concat.inputs[0]);
  if (!first) return std::nullopt;
  SpaceToDepth found{first.inputs[0], first->steps[2]};
  const int64_t step = found.step;
  const Shape& shape = g.shape(found.source);
  if (step < 2 || shape[2] % step != 0 || shape[3] % step != 0 || std::ssize(concat.inputs) / step != step) {
    return std::nullopt;
  }
  for (const ValueId part : concat.inputs) {
    const auto slice = g.match<ops::Slice>(part);
    if (!slice || slice.inputs[0] != found.source || slice->steps != Ints{1, 1, step, step} ||
        slice->sizes != Shape{shape[0], shape[1], shape[2] / step, shape[3] / step}) {
      return std::nullopt;
    }
    const std::pair phase(slice->starts[2], slice->starts[3]);
    if (std::ranges::count(found.phases, phase) != 0) return std::nullopt;
    found.phases.push_back(phase);
  }
  return found;
}

/// Tap (y, x) of phase (row, column) becomes tap (y * step + row, x * step + column).
Tensor spread_weights(const Tensor& weights, const SpaceToDepth& found) {
  const Shape& shape = weights.shape();
  const int64_t channels = shape[1] / std::ssize(found.phases);
  const int64_t height = shape[2] * found.step;
  const int64_t width = shape[3] * found.step;
  Tensor spread({Element::f32, {shape[0], channels, height, width}});
  const float* next = weights.as<float>().data();
  for (int64_t out = 0; out < shape[0]; ++out) {
    for (const auto& [row, column] : found.phases) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        float* plane = spread.as<float>().data() + (out * channels + channel) * height * width;
        for (int64_t y = row; y < height; y += found.step) {
          for (int64_t x = column; x < width; x += found.step) plane[y * width + x] += *next++;
        }
      }
    }
  }
  return spread;
}

Values fold(Rewriter& g, const Op& op, Values inputs) {
  const ops::Conv* conv = ops::conv_of(op);
  if (conv == nullptr || conv->groups != 1 || conv->window.dilations != Ints{1, 1}) return {};
  const Tensor weights = g.constant(inputs[1]);
  const std::optional<SpaceToDepth> found = match_space_to_depth(g, inputs[0]);
  if (!found || !weights || (weights.element() != Element::f32 && op.as<ops::NarrowConv>() == nullptr))
    return {};

  ops::Conv wide = *conv;
  for (Ints* sizes :
       {&wide.window.size, &wide.window.strides, &wide.window.pad_before, &wide.window.pad_after}) {
    for (int64_t& size : *sizes) size *= found->step;
  }
  inputs[0] = found->source;
  inputs[1] = g.add_constant(spread_weights(weights.cast(Element::f32), *found).cast(weights.element()));
  const auto* narrow = op.as<ops::NarrowConv>();
  return {g.add(narrow != nullptr ? Op(ops::NarrowConv{wide, narrow->chain}) : Op(wide), inputs)};
}

}  // namespace

Graph fold_space_to_depth(const Graph& graph, const Target& /*target*/) { return rewrite(graph, fold); }

}  // namespace sluice::passes
