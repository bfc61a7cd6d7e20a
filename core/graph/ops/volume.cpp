#include "core/graph/ops/expr.hpp"
#include "core/graph/ops/spatial.hpp"
#include "core/graph/ops/window.hpp"

// Windows over [batch, channel, depth, height, width], as windows over images. A volume is seen either as a
// batch of its slices, or as one image of depth by pixels. With channels last, both are views.

namespace sluice::ops {
namespace {

constexpr size_t kVolumeAxes = 3;
constexpr int64_t kMaxDepthTaps = 16;  // each makes a convolution of its own

Expr as_slices(Expr volume) {
  const Shape shape = volume.shape();
  return reshape(swap_axes(volume, 1, 2), {-1, shape[1], shape[3], shape[4]});
}

Expr from_slices(Expr slices, int64_t batch) {
  const Shape shape = slices.shape();
  return swap_axes(reshape(slices, {batch, -1, shape[1], shape[2], shape[3]}), 1, 2);
}

/// Applies an op whose window lies along the depth alone.
Expr along_depth(const Op& op, Exprs operands) {
  const Shape shape = operands[0].shape();
  operands[0] = reshape(operands[0], {shape[0], shape[1], shape[2], -1});
  const Expr image = emit(op, operands);
  return reshape(image, {shape[0], image.size(1), image.size(2), shape[3], shape[4]});
}

Window window_of(const Slide& y, const Slide& x) {
  return {{y.size, x.size},
          {y.stride, x.stride},
          {y.dilation, x.dilation},
          {y.pad_before, x.pad_before},
          {y.pad_after, x.pad_after}};
}

bool is_identity(const Slide& slide) { return slide.size == 1 && slide.stride == 1 && !slide.padded(); }

bool is_volume(const Graph& graph, const Window& window, ValueId data) {
  const Type& type = graph.type(data);
  return window.size.size() == kVolumeAxes && is_float(type.element) && type.is_static() && type.count() > 0;
}

}  // namespace

std::optional<Values> Conv::decompose(Graph& graph, const Values& inputs) const {
  if (!is_volume(graph, window, inputs[0]) || !epilogue.empty() || window.size[0] > kMaxDepthTaps)
    return std::nullopt;
  const Shape result = infer(graph.operands(inputs))[0].shape;
  if (element_count(result) == 0) return std::nullopt;
  const Slide z = Slide::along(window, 0);
  const Slide y = Slide::along(window, 1);
  const Slide x = Slide::along(window, 2);
  const Exprs operands = exprs(graph, inputs);
  if (is_identity(y) && is_identity(x) && !is_identity(z)) {
    const Conv deep{window_of(z, {}), groups};
    return Values{along_depth(deep, {operands[0], squeeze(operands[1], {4}), operands[2]}).id()};
  }

  const Expr padded = pad(operands[0], {0, 0, z.pad_before, 0, 0}, {0, 0, z.pad_after, 0, 0});
  Expr sum;
  for (int64_t tap = 0; tap < z.size; ++tap) {
    const Expr term = emit(Conv{window_of(y, x), groups},
                           {as_slices(slice(padded, 2, tap * z.dilation, result[2], z.stride)),
                            squeeze(slice(operands[1], 2, tap, 1), {2}),
                            sum ? padded.with(Tensor(operands[2].type())) : operands[2]});
    sum = sum ? sum + term : term;
  }
  return Values{from_slices(sum, result[0]).id()};
}

std::optional<Values> Pool::decompose(Graph& graph, const Values& inputs) const {
  if (!is_volume(graph, window, inputs[0]) || infer(graph.operands(inputs))[0].count() == 0)
    return std::nullopt;
  const Slide z = Slide::along(window, 0);
  const Slide y = Slide::along(window, 1);
  const Slide x = Slide::along(window, 2);
  Expr volume(graph, inputs[0]);
  if (!is_identity(y) || !is_identity(x) || overhang[1] != 0 || overhang[2] != 0) {
    const Pool flat{kind, window_of(y, x), {overhang[1], overhang[2]}};
    volume = from_slices(emit(flat, {as_slices(volume)}), volume.size(0));
  }
  if (!is_identity(z) || overhang[0] != 0)
    volume = along_depth(Pool{kind, window_of(z, {}), {overhang[0], 0}}, {volume});
  return Values{volume.id()};
}

}  // namespace sluice::ops
