#include <algorithm>
#include <utility>

#include "core/graph/ops/warp.hpp"
#include "core/import/openvino/call.hpp"

// Convolution, pooling, resizing and warping.

namespace sluice::openvino {
namespace {

enum class Padding : uint8_t { same_upper, same_lower, valid, given };

Padding read_padding(const Call& call) {
  const size_t mode = parse_enum("padding", call->choice("auto_pad", "explicit"),
                                 {"same_upper", "same_lower", "valid", "explicit", "notset"});
  return std::min(static_cast<Padding>(mode), Padding::given);
}

/// Without any automatic padding.
Window given_window(const Call& call, const Ints& size) {
  const Ints zeros(size.size(), 0);
  const Ints ones(size.size(), 1);
  const bool padded = read_padding(call) == Padding::given;
  return {size, call->ints("strides", ones), call->ints("dilations", ones),
          padded ? call->ints("pads_begin", zeros) : zeros, padded ? call->ints("pads_end", zeros) : zeros};
}

Window read_window(const Call& call, const Ints& size) {
  Window window = given_window(call, size);
  const Padding padding = read_padding(call);
  if (padding < Padding::valid)
    pad_same(window, axes_between(call[0].shape(), 2), padding == Padding::same_upper);
  return window;
}

/// The weights of a grouped layer have an axis for the groups in front.
struct Filters {
  Filters(const Call& call, bool grouped) : weights(call[1]) {
    const Shape shape = call.input_shape(1);
    require(shape.size() > 2, "the weights have too few axes");
    if (!grouped) return;
    groups = shape[0];
    weights = reshape(weights, joined({shape[0] * shape[1]}, axes_between(shape, 2)));
  }

  [[nodiscard]] Ints size() const { return axes_between(weights.shape(), 2); }
  [[nodiscard]] Expr no_bias(int64_t channels) const { return broadcast(weights.scalar(0), {channels}); }

  Expr weights;
  int64_t groups = 1;
};

template <bool kGrouped>
Results convolution(const Call& call) {
  const Filters filters(call, kGrouped);
  return emit(Conv{read_window(call, filters.size()), filters.groups},
              {call[0], filters.weights, filters.no_bias(filters.weights.size(0))});
}

template <bool kGrouped>
Results transposed_convolution(const Call& call) {
  const Filters filters(call, kGrouped);
  ConvTranspose op{given_window(call, filters.size()), filters.groups,
                   call->ints("output_padding", Ints(filters.size().size(), 0))};
  const Exprs operands{call[0], filters.weights, filters.no_bias(filters.weights.size(1) * filters.groups)};
  const Padding padding = read_padding(call);
  if (!call.optional(2)) return emit(op, operands);
  const Ints given = op.window.pad_before;
  // OpenVINO crops an odd element at the end for same_lower, unlike ONNX.
  fit_output(op, operands, call.const_ints(2), padding == Padding::same_lower);
  // Unless the pads are automatic, the size is reached at the far end.
  for (size_t axis = 0; padding >= Padding::valid && axis < std::min(given.size(), op.extra.size()); ++axis) {
    const int64_t before = std::clamp<int64_t>(given[axis], -1, kMaxExtent);
    const int64_t after =
        op.window.pad_after[axis] + std::exchange(op.window.pad_before[axis], before) - before;
    op.window.pad_after[axis] = std::max<int64_t>(after, 0);
    op.extra[axis] += std::max<int64_t>(-after, 0);
  }
  return emit(op, operands);
}

Results pool(const Call& call, PoolKind kind) {
  Pool op{kind, read_window(call, call->ints("kernel"))};
  op.overhang.resize(op.window.size.size());
  const size_t rounding =
      parse_enum("rounding", call->choice("rounding_type", "floor"), {"floor", "ceil", "ceil_torch"});
  if (rounding != 0 && read_padding(call) >= Padding::valid)
    op.overhang = ceil_overhang(op.window, axes_between(call[0].shape(), 2), rounding == 2);
  // Where there is padding and a mean counts it, OpenVINO counts what rounding up adds too.
  const Ints none(op.overhang.size(), 0);
  const bool counted =
      kind == PoolKind::average_padded && (op.window.pad_before != none || op.window.pad_after != none);
  for (size_t axis = 0; counted && axis < op.overhang.size(); ++axis) {
    if (op.overhang[axis] != 0) op.window.pad_after[axis] += std::exchange(op.overhang[axis], 0);
  }
  return emit(op, {call[0]});
}

/// Output i is the mean of the inputs that the i-th of equal parts of the axis touches.
Results adaptive_average_pool(const Call& call) {
  const Shape input = axes_between(call.input_shape(0), 2);
  const Shape output = call.const_ints(1);
  require(output.size() == input.size() && element_count(output) > 0 && element_count(input) > 0,
          "the output's size does not fit the data");
  if (element_count(output) == 1) return reduce(ReduceKind::mean, call[0], counting(2, call[0].rank()));
  Resize op;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    require(std::max(input[axis], output[axis]) <= 1 << 20, "an axis is absurdly long");
    ResampledAxis& table =
        op.axes.emplace_back(ResampledAxis{static_cast<int64_t>(axis) + 2, input[axis] / output[axis] + 2});
    for (int64_t i = 0; i < output[axis]; ++i) {
      const int64_t begin = i * input[axis] / output[axis];
      const int64_t end = ((i + 1) * input[axis] - 1) / output[axis] + 1;
      for (int64_t source = begin; source < begin + table.taps; ++source) {
        table.sources.push_back(static_cast<int32_t>(std::min(source, end - 1)));
        table.weights.push_back(source < end ? 1 / static_cast<float>(end - begin) : 0);
      }
    }
  }
  return emit(op, {call[0]});
}

Resampling read_resampling(const Call& call) {
  const std::string mode = call->choice("mode");
  const size_t kind = parse_enum(
      "mode", mode, {"nearest", "linear", "cubic", "linear_onnx", "bilinear_pillow", "bicubic_pillow"});
  Resampling how{kind < 3                   ? static_cast<Interpolation>(kind)
                 : mode == "bicubic_pillow" ? Interpolation::cubic
                                            : Interpolation::linear};
  const bool pillow = mode.ends_with("pillow");
  how.cubic_coefficient = pillow ? -0.5 : call->real("cube_coeff", -0.75);
  how.exclude_outside = pillow || (mode == "linear" && call.opset() >= 4);
  how.antialias = pillow || (mode == "linear" && call->flag("antialias"));
  if (pillow) return how;
  how.coordinates = call.opset() >= 4
                        ? parse_coordinates(call->choice("coordinate_transformation_mode", "half_pixel"))
                    : call->flag("align_corners", true) ? Coordinates::align_corners
                                                        : Coordinates::asymmetric;
  how.rounding =
      parse_rounding(call->choice("nearest_mode", call.opset() >= 4 ? "round_prefer_floor" : "simple"));
  return how;
}

/// Version 4 has the sizes, the scales and the axes as inputs; version 11 has only one of the first two.
Results interpolate(const Call& call) {
  const size_t rank = call.input_shape(0).size();
  const auto pads = [&](std::string_view name) {
    Ints amounts = call->ints(name);
    amounts.resize(rank);
    return amounts;
  };
  const Expr x = pad(call[0], pads("pads_begin"), pads("pads_end"));
  const size_t axes_input = call.opset() < 11 ? 3 : 2;
  const Ints axes = resolve_axes(
      call.optional(axes_input) ? call.const_ints(axes_input) : call->ints("axes", counting(0, x.rank())),
      x.rank());
  const bool scaled =
      parse_enum("mode", call->choice("shape_calculation_mode", "sizes"), {"sizes", "scales"}) == 1;
  const Tensor amounts = call.const_tensor(scaled ? axes_input - 1 : 1).cast(Element::f64);
  require(amounts.count() == std::ssize(axes), "there are {} sizes or scales for {} axes", amounts.count(),
          axes.size());
  std::vector<AxisScaling> scalings;
  for (size_t i = 0; i < axes.size(); ++i) {
    const double amount = amounts.as<double>()[i];
    const auto size = static_cast<double>(x.size(axes[i]));
    const double output = scaled ? static_cast<float>(size * amount) + 1e-6F : amount;
    scalings.push_back({axes[i], x.size(axes[i]), scaled_size(output), scaled ? amount : amount / size});
  }
  return resample(x, read_resampling(call), scalings);
}

Results grid_sample(const Call& call) {
  return emit(GridSample{static_cast<GridFilter>(parse_enum("mode", call->choice("mode", "bilinear"),
                                                            {"nearest", "bilinear", "bicubic"})),
                         static_cast<GridPadding>(parse_enum("padding", call->choice("padding_mode", "zeros"),
                                                             {"zeros", "border", "reflection"})),
                         call->flag("align_corners")},
              {call[0], call[1]});
}

Results roi_align(const Call& call) {
  parse_enum("mode", call->choice("mode"), {"avg"});
  const size_t alignment = parse_enum("alignment", call->choice("aligned_mode", "asymmetric"),
                                      {"asymmetric", "half_pixel_for_nn", "half_pixel"});
  const Expr boxes =
      (call[1] + (alignment == 2 ? 0.5 : 0)) * call->real("spatial_scale") - (alignment == 0 ? 0 : 0.5);
  return emit(RoiAlign{call->integer("pooled_h"), call->integer("pooled_w"), call->integer("sampling_ratio"),
                       alignment == 0 ? 1.0F : 0.0F},
              {call[0], boxes, call[2]});
}

}  // namespace

Converters network_converters() {
  return {
      {"AdaptiveAvgPool", adaptive_average_pool},
      {"AvgPool",
       [](const Call& call) {
         return pool(call, call->flag("exclude-pad", call->flag("exclude_pad")) ? PoolKind::average
                                                                                : PoolKind::average_padded);
       }},
      {"Convolution", convolution<false>},
      {"ConvolutionBackpropData", transposed_convolution<false>},
      {"GridSample", grid_sample},
      {"GroupConvolution", convolution<true>},
      {"GroupConvolutionBackpropData", transposed_convolution<true>},
      {"Interpolate", interpolate},
      {"MaxPool", [](const Call& call) { return pool(call, PoolKind::max); }},
      {"ROIAlign", roi_align},
  };
}

}  // namespace sluice::openvino
