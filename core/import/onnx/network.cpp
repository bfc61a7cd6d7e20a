#include <algorithm>
#include <utility>

#include "core/graph/ops/conv_transpose.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/graph/ops/warp.hpp"
#include "core/graph/ops/window.hpp"
#include "core/import/onnx/layers.hpp"

// Ops with a sliding window.

namespace sluice::onnx {
namespace {

Shape spatial_sizes(Expr x) { return axes_between(x.shape(), 2); }

Window read_window(const Call& call, const Shape& input, const Ints& size) {
  const size_t axes = input.size();
  const Ints pads = call.ints("pads", Ints(2 * axes, 0));
  require(pads.size() == 2 * axes, "there are {} pads for {} spatial axes", pads.size(), axes);
  Window window{size, call.ints("strides", Ints(axes, 1)), call.ints("dilations", Ints(axes, 1)),
                axes_between(pads, 0, axes), axes_between(pads, axes, 2 * axes)};
  const size_t mode =
      parse_enum("padding", call.text("auto_pad", ""), {"SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET", ""});
  if (mode < 2) pad_same(window, input, mode == 0);
  return window;
}

Expr zeros(Expr like, const Shape& shape) { return broadcast(like.scalar(0), shape); }

Results fused_conv(const Call& call) {
  Expr y = convolution(call, call[0], call[1], call.optional(2));
  if (call.optional(3)) y = y + call[3];
  const Attribute* given = call.attribute("activation_params");
  std::vector<float> parameters = given != nullptr ? given->floats : std::vector<float>();
  parameters.resize(2);
  const size_t activation =
      parse_enum("activation", call.text("activation", "Identity"),
                 {"Clip", "LeakyRelu", "HardSigmoid", "Sigmoid", "Tanh", "Relu", "Identity"});
  using enum UnaryKind;
  constexpr std::array kKinds{clip, leaky_relu, hard_sigmoid, sigmoid, tanh};
  if (activation < kKinds.size()) return unary(kKinds.at(activation), y, parameters[0], parameters[1]);
  return activation == kKinds.size() ? relu(y) : y;
}

Results conv_transpose(const Call& call) {
  const Expr weights = call[1];
  const Shape input = spatial_sizes(call[0]);
  const size_t axes = input.size();
  ConvTranspose op{read_window(call, input, spatial_sizes(weights)), call.integer("group", 1),
                   call.ints("output_padding", Ints(axes, 0))};
  require(op.groups >= 1 && op.groups <= kMaxExtent, "there cannot be {} groups", op.groups);
  const Exprs operands{call[0], weights,
                       call.optional(2) ? call[2] : zeros(weights, {weights.size(1) * op.groups})};
  const std::string_view mode = call.text("auto_pad", "");
  Shape wanted = call.ints("output_shape");
  if (wanted.empty() && !mode.starts_with("SAME")) return emit(op, operands);

  if (wanted.size() == axes + 2) wanted = axes_between(wanted, 2);
  check_window(op.window, axes);
  for (size_t axis = wanted.size(); axis < axes; ++axis)
    wanted.push_back(input[axis] * op.window.strides[axis]);
  fit_output(op, operands, wanted, mode == "SAME_UPPER");
  return emit(op, operands);
}

/// [taps, positions]: where each tap of each window lies in a plane, or -1 for padding.
Tensor window_sources(const Window& window, const Shape& input, const Shape& positions) {
  const int64_t taps = element_count(window.size);
  const int64_t count = element_count(positions);
  Tensor table({Element::i64, {taps, count}});
  const auto sources = table.as<int64_t>();
  std::ranges::fill(sources, -1);
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (const TapRun& run : tap_runs(window, tap, input, positions)) {
      for (int64_t i = 0; i < run.count; ++i)
        sources[tap * count + run.position + i * run.position_step] = run.source + i * run.source_step;
    }
  }
  return table;
}

Results columns_to_image(const Call& call) {
  const Shape image = call.const_shape(1);
  const Window window = read_window(call, image, call.const_shape(2));
  const Tensor sources = window_sources(window, image, window_positions(window, image));
  const Expr columns = reshape(call[0], {call[0].size(0), -1, sources.count()});
  const Shape planes = axes_between(columns.shape(), 0, 2);
  const Expr targets = broadcast(call.constant(sources.reshaped({sources.count()})), columns.shape());
  // Whatever falls in the padding goes to one more element at the end.
  const int64_t plane = element_count(image);
  const Expr sums =
      scatter_elements(zeros(columns, joined(planes, {plane + 1})), targets, columns, 2, BinaryKind::add);
  return reshape(slice(sums, 2, 0, plane), joined(planes, image));
}

/// Samples every tap of every window, then sums them with a convolution of size 1.
Results deformable_conv(const Call& call) {
  const Expr x = call[0];
  const Expr weights = call[1];
  const Shape shape = known_shape(x);
  require(x.rank() == 4, "only two spatial axes are supported");
  const Shape input = spatial_sizes(x);
  const Window window = read_window(call, input, spatial_sizes(weights));
  const Shape positions = window_positions(window, input);
  const int64_t groups = call.integer("offset_group", 1);
  require(groups >= 1 && groups <= shape[1], "there cannot be {} offset groups", groups);
  const int64_t pictures = shape[0] * groups;
  const Expr offsets = reshape(call[2], joined(joined({pictures}, window.size), joined({2}, positions)));
  const auto steps = [&](int64_t count, int64_t step, int64_t axis) {
    return along_axis(cast(arange(x, count), x.element()) * static_cast<double>(step), axis, offsets.rank());
  };
  Exprs coordinates;
  for (const int64_t axis : {1, 0}) {
    const Expr taps = steps(window.size[axis], window.dilations[axis], 1 + axis);
    const Expr start =
        steps(positions[axis], window.strides[axis], 4 + axis) - static_cast<double>(window.pad_before[axis]);
    const Expr at = slice(offsets, 3, axis, 1) + (taps + start);
    coordinates.push_back(reshape(at, {pictures, element_count(window.size), -1, 1}));
  }
  const Expr grid = concat(coordinates, -1);
  Expr samples = emit(GridSample{.in_elements = true}, {reshape(x, joined({pictures, -1}, input)), grid});
  if (call.optional(4)) samples = samples * reshape(call[4], {pictures, 1, grid.size(1), grid.size(2)});
  const Conv sum{{{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, call.integer("group", 1)};
  return emit(sum, {reshape(samples, joined({shape[0], -1}, positions)),
                    reshape(weights, {weights.size(0), -1, 1, 1}),
                    call.optional(3) ? call[3] : zeros(weights, {weights.size(0)})});
}

Pool read_pool(const Call& call, Expr x, PoolKind kind) {
  const Shape input = spatial_sizes(x);
  const Window window = read_window(call, input, call.ints("kernel_shape"));
  return {kind, window, call.flag("ceil_mode") ? ceil_overhang(window, input, true) : Ints(input.size(), 0)};
}

/// Where in the whole of `x` each maximum lies.
Expr max_indices(const Call& call, const Window& window, Expr x, Expr maxima) {
  const Shape input = axes_between(known_shape(x), 2);
  const int64_t plane = element_count(input);
  const Expr sources = x.with(window_sources(window, input, spatial_sizes(maxima)));
  const Expr planes = reshape(x, {-1, plane});
  const Expr is_maximum = equal(gather(planes, sources, 1), reshape(maxima, {planes.size(0), 1, -1}));
  const Expr tap =
      arg_reduce(binary(BinaryKind::bit_and, is_maximum, less_equal(sources.scalar(0), sources)), 1);
  Expr within = gather_elements(sources, squeeze(tap, {1}), 0);
  if (call.flag("storage_order")) {
    Ints reversed = counting(0, std::ssize(input));
    std::ranges::reverse(reversed);
    const Expr by_column = x.with(Tensor::ints(counting(0, plane)).reshaped({input.rbegin(), input.rend()}));
    within = gather(reshape(transpose(by_column, reversed), {plane}), within, 0);
  }
  const Expr starts = arange(x, planes.size(0)) * static_cast<double>(plane);
  return reshape(within + unsqueeze(starts, {1}), maxima.shape());
}

Results max_pool(const Call& call) {
  const Pool op = read_pool(call, call[0], PoolKind::max);
  const Expr y = emit(op, {call[0]});
  return call.wants(1) ? Exprs{y, max_indices(call, op.window, call[0], y)} : Exprs{y};
}

Results max_unpool(const Call& call) {
  Shape shape = known_shape(call[0]);
  const Window window = read_window(call, spatial_sizes(call[0]), call.ints("kernel_shape"));
  check_window(window, axes_between(shape, 2).size());
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    shape[axis + 2] = (shape[axis + 2] - 1) * window.strides[axis] + window.size[axis] -
                      window.pad_before[axis] - window.pad_after[axis];
  }
  // ONNX's own tests index the inferred shape and then pad; PyTorch and ONNX Runtime index the given one.
  require(!call.optional(2) || call.const_shape(2) == shape,
          "an output shape other than {} is not supported: runtimes differ on its meaning", to_string(shape));
  const Expr indices = reshape(call[1], {-1});
  const Expr values = reshape(call[0], {-1});
  return reshape(scatter_elements(zeros(values, {element_count(shape)}), indices, values, 0), shape);
}

Expr power(Expr x, double exponent) { return binary(BinaryKind::pow, x, x.scalar(exponent)); }

template <bool kGlobal>
Results lp_pool(const Call& call) {
  const auto p = static_cast<double>(call.integer("p", 2));
  const Expr x = power(unary(UnaryKind::abs, call[0]), p);
  if (kGlobal) return power(reduce(ReduceKind::sum, x, counting(2, x.rank())), 1 / p);
  // With the overhang as padding, every mean is over the whole window.
  Pool op = read_pool(call, x, PoolKind::average_padded);
  check_window(op.window, op.overhang.size());
  for (size_t axis = 0; axis < op.overhang.size(); ++axis)
    op.window.pad_after[axis] += std::exchange(op.overhang[axis], 0);
  return power(emit(op, {x}) * static_cast<double>(element_count(op.window.size)), 1 / p);
}

template <ReduceKind kKind>
Results global_pool(const Call& call) {
  return reduce(kKind, call[0], counting(2, call[0].rank()));
}

}  // namespace

Expr convolution(const Call& call, Expr x, Expr weights, Expr bias) {
  return emit(Conv{read_window(call, spatial_sizes(x), spatial_sizes(weights)), call.integer("group", 1)},
              {x, weights, bias ? bias : zeros(weights, {weights.size(0)})});
}

Expr average_pool(const Call& call, Expr x) {
  return emit(
      read_pool(call, x, call.flag("count_include_pad") ? PoolKind::average_padded : PoolKind::average), {x});
}

Converters network_converters() {
  using C = const Call&;
  using R = Results;
  return {
      {"AveragePool", [](C c) -> R { return average_pool(c, c[0]); }},
      {"Col2Im", columns_to_image},
      {"Conv", [](C c) -> R { return convolution(c, c[0], c[1], c.optional(2)); }},
      {"ConvTranspose", conv_transpose},
      {"DeformConv", deformable_conv},
      {"GlobalAveragePool", global_pool<ReduceKind::mean>},
      {"GlobalLpPool", lp_pool<true>, 2},
      {"GlobalMaxPool", global_pool<ReduceKind::max>},
      {"LpPool", lp_pool<false>, 2},
      {"MaxPool", max_pool},
      {"MaxUnpool", max_unpool},
      {"com.microsoft.FusedConv", fused_conv},
  };
}

}  // namespace sluice::onnx
