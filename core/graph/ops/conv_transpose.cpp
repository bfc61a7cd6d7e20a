#include "core/graph/ops/conv_transpose.hpp"

#include <algorithm>

#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/support.hpp"
#include "core/graph/ops/window.hpp"

namespace sluice::ops {
namespace {

template <class T>
void convolve_transposed(const ConvTranspose& op, const Tensor& data, const Tensor& weights,
                         const Tensor& result) {
  const Shape input = axes_between(data.shape(), 2);
  const Shape output = axes_between(result.shape(), 2);
  const int64_t input_plane = element_count(input);
  const int64_t output_plane = element_count(output);
  const int64_t channels = weights.shape()[0];
  const int64_t filters = weights.shape()[1];
  const int64_t taps = element_count(op.window.size);
  const T* all_weights = weights.as<T>().data();
  const T* in = data.as<T>().data();
  T* out = result.as<T>().data();
  for (int64_t tap = 0; tap < taps; ++tap) {
    // The runs of a convolution from the result to the data, walked the other way.
    const std::vector<TapRun> runs = tap_runs(op.window, tap, output, input);
    for (int64_t plane = 0; plane < data.shape()[0] * channels; ++plane) {
      for (int64_t filter = 0; filter < filters; ++filter) {
        const T weight = all_weights[(plane % channels * filters + filter) * taps + tap];
        T* target = out + (plane / (channels / op.groups) * filters + filter) * output_plane;
        for (const TapRun& run : runs) {
          add_scaled(target + run.source, run.source_step, in + plane * input_plane + run.position,
                     run.position_step, weight, run.count);
        }
      }
    }
  }
}

/// [stride, taps]: for each phase of the stride, the taps that reach it, last first; `size` stands for none.
Tensor phase_taps(int64_t size, int64_t stride, int64_t dilation) {
  const int64_t taps = (size - 1) * dilation / stride + 1;
  const Tensor table({Element::i64, {stride, taps}});
  const auto entries = table.as<int64_t>();
  std::ranges::fill(entries, size);
  for (int64_t tap = 0; tap < size; ++tap)
    entries[tap * dilation % stride * taps + taps - 1 - tap * dilation / stride] = tap;
  return table;
}

}  // namespace

Types ConvTranspose::infer(Operands operands) const {
  require_operands(operands, 3);
  const Type& data = operands[0].type;
  const Type& weights = operands[1].type;
  require_float(data);
  require_same_element(data, weights);
  if (data.rank() < 3 || weights.rank() != data.rank() || !weights.is_static() || weights.count() == 0 ||
      axes_between(weights.shape, 2) != window.size || groups < 1 || weights.shape[0] % groups != 0 ||
      !may_equal(data.shape[1], weights.shape[0])) {
    fail("the weights {} do not fit the data {} with {} group(s)", to_string(weights), to_string(data),
         groups);
  }
  Type result{data.element, {data.shape[0], weights.shape[1] * groups}};
  if (operands[2].type != Type{data.element, {result.shape[1]}})
    fail("the bias {} does not fit the weights {}", to_string(operands[2].type), to_string(weights));
  check_window(window, data.rank() - 2);
  require(extra.size() == window.size.size(), "each spatial axis needs one output padding");
  for (size_t axis = 0; axis < extra.size(); ++axis) {
    require(extra[axis] >= 0 && extra[axis] <= kMaxExtent, "the output padding cannot be {}", extra[axis]);
    const int64_t input = data.shape[axis + 2];
    const int64_t size = (input - 1) * window.strides[axis] + window_span(window, axis) + extra[axis] -
                         window.pad_before[axis] - window.pad_after[axis];
    require(input == kDynamic || (input > 0 && size > 0), "nothing is left of spatial axis {}", axis);
    result.shape.push_back(input == kDynamic ? kDynamic : size);
  }
  return {result};
}

void ConvTranspose::evaluate(Tensors inputs, Tensors outputs) const {
  const Shape& shape = outputs[0].shape();
  compute_as(outputs[0].element(), outputs[0], [&]<class T>(T /*tag*/, const Tensor& result) {
    if constexpr (std::is_floating_point_v<T>) {
      const Element wide = result.element();
      Placement bias{0, Ints(shape.size(), 0)};
      bias.strides[1] = 1;
      copy_block(shape, inputs[2].cast(wide), bias, result, {0, dense_strides(shape)});
      convolve_transposed<T>(*this, inputs[0].cast(wide), inputs[1].cast(wide), result);
    }
  });
}

// One convolution computes every phase of the strides as channels of its own; they are then interleaved.
std::optional<Values> ConvTranspose::decompose(Graph& graph, const Values& inputs) const {
  constexpr int64_t kMaxAxes = 3;
  constexpr int64_t kMaxStride = 1024;
  const int64_t axes = std::ssize(extra);
  if (axes > kMaxAxes || std::ranges::max(window.strides) > kMaxStride) return std::nullopt;
  const Shape result = infer(graph.operands(inputs))[0].shape;
  const Expr x(graph, inputs[0]);
  Expr weights(graph, inputs[1]);
  weights = reshape(weights, joined({groups, -1, weights.size(1)}, window.size));
  weights = pad(weights, Ints(axes + 3, 0), joined({0, 0, 0}, Ints(axes, 1)));

  Window plain{{}, Ints(axes, 1)};
  Ints phase_axes;
  Ints tap_axes;
  Ints cropped;
  Ints interleaved{0, 1};
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t dilation = stride == 1 ? window.dilations[axis] : 1;
    const Tensor taps = phase_taps(window.size[axis], stride, window.dilations[axis] / dilation);
    weights = gather(weights, x.with(taps), 3 + 2 * axis);
    phase_axes.push_back(3 + 2 * axis);
    tap_axes.push_back(4 + 2 * axis);
    const int64_t reach = (taps.shape()[1] - 1) * dilation;
    const int64_t first = std::min(window.pad_before[axis] / stride, reach);
    const int64_t last = (window.pad_before[axis] + result[axis + 2] - 1) / stride;
    plain.size.push_back(taps.shape()[1]);
    plain.dilations.push_back(dilation);
    plain.pad_before.push_back(reach - first);
    plain.pad_after.push_back(std::max<int64_t>(last + 1 - x.size(axis + 2), 0));
    cropped.push_back(window.pad_before[axis] - first * stride);
    interleaved.insert(interleaved.end(), {2 + axes + axis, 2 + axis});
  }
  const int64_t phases = element_count(window.strides);
  weights = transpose(weights, joined(joined({0, 2}, phase_axes), joined({1}, tap_axes)));
  weights = reshape(weights, joined({result[1] * phases, -1}, plain.size));
  const Expr bias = reshape(broadcast(unsqueeze({graph, inputs[2]}, {1}), {result[1], phases}), {-1});

  Expr y = emit(Conv{plain, groups}, {x, weights, bias});
  Shape full = axes_between(y.shape(), 2);
  y = transpose(reshape(y, joined(joined({result[0], result[1]}, window.strides), full)), interleaved);
  for (int64_t axis = 0; axis < axes; ++axis) full[axis] *= window.strides[axis];
  y = reshape(y, joined({result[0], result[1]}, full));
  for (int64_t axis = 0; axis < axes; ++axis) y = slice(y, axis + 2, cropped[axis], result[axis + 2]);
  return Values{y.id()};
}

}  // namespace sluice::ops
