#include <algorithm>
#include <cmath>

#include "core/graph/ops/support.hpp"
#include "core/import/geometry.hpp"
#include "core/import/onnx/call.hpp"

// Convolution, pooling, normalisation and resizing.

namespace sluice::onnx {
namespace {

using namespace importing;

Shape spatial_sizes(Expr x) { return axes_between(x.shape(), 2); }

Window read_window(const Call& call, const Shape& input, const Ints& size) {
  const size_t axes = input.size();
  const Ints pads = call.ints("pads", Ints(2 * axes, 0));
  require(pads.size() == 2 * axes, "there are {} pads for {} spatial axes", pads.size(), axes);
  Window window{size, call.ints("strides", Ints(axes, 1)), call.ints("dilations", Ints(axes, 1)),
                axes_between(pads, 0, axes), axes_between(pads, axes, 2 * axes)};
  const size_t mode =
      choose("padding", call.text("auto_pad", ""), {"SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET", ""});
  if (mode < 2) pad_same(window, input, mode == 0);
  return window;
}

Results conv(const Call& call) {
  const Expr w = call[1];
  const Expr bias = call.optional(2) ? call[2] : w.with(Tensor({w.element(), {w.size(0)}}));
  return emit(Conv{read_window(call, spatial_sizes(call[0]), spatial_sizes(w)), call.integer("group", 1)},
              {call[0], w, bias});
}

Pool read_pool(const Call& call, PoolKind kind) {
  const Shape input = spatial_sizes(call[0]);
  const Window window = read_window(call, input, call.ints("kernel_shape"));
  return {kind, window, call.flag("ceil_mode") ? ceil_overhang(window, input, true) : Ints(input.size(), 0)};
}

Results average_pool(const Call& call) {
  return emit(read_pool(call, call.flag("count_include_pad") ? PoolKind::average_padded : PoolKind::average),
              {call[0]});
}

Results max_pool(const Call& call) { return emit(read_pool(call, PoolKind::max), {call[0]}); }

template <ReduceKind kKind>
Results global_pool(const Call& call) {
  return reduce(kKind, call[0], counting(2, call[0].rank()));
}

Results batch_norm(const Call& call) {
  require(!call.flag("training_mode"), "training is not supported");
  const Expr x = call[0];
  const Element wide = compute_element(x.element());
  const Expr deviation = unary(UnaryKind::sqrt, cast(call[4], wide) + call.real("epsilon", 1e-5F));
  const Expr scale = cast(call[1], wide) / deviation;
  const Expr centre = cast(call[3], wide) * scale;
  const auto per_channel = [&](Expr vector) {
    return along_axis(cast(vector, x.element()), std::min<int64_t>(x.rank() - 1, 1), x.rank());
  };
  const Expr scaled = x * per_channel(scale);
  return scaled + per_channel(cast(call[2], wide) - centre);
}

Results layer_norm(const Call& call) {
  const Expr x = call[0];
  const Normalize op{x.axis(call.integer("axis", -1)), call.real("epsilon", 1e-5F)};
  const Expr scaled = emit(op, {x}) * call[1];
  const Expr y = call.optional(2) ? scaled + call[2] : scaled;
  if (!call.wants(1) && !call.wants(2)) return y;
  const Ints axes = counting(op.first_axis, x.rank());
  const Expr wide = cast(x, call.element("stash_type", Element::f32));
  const Expr mean = reduce(ReduceKind::mean, wide, axes);
  const Expr centred = wide - mean;
  const Expr variance = reduce(ReduceKind::mean, centred * centred, axes);
  return Exprs{y, mean, unary(UnaryKind::reciprocal, unary(UnaryKind::sqrt, variance + op.epsilon))};
}

/// Before opset 13, all the axes from `axis` on count as one.
template <bool kLogarithm>
Results softmax(const Call& call) {
  const Expr x = call[0];
  const int64_t axis = x.axis(call.integer("axis", call.opset() < 13 ? 1 : -1));
  if (call.opset() >= 13 || axis == x.rank() - 1) return emit(Softmax{axis, kLogarithm}, {x});
  const Expr flat = reshape(x, joined(axes_between(x.shape(), 0, axis), {-1}));
  return reshape(emit(Softmax{axis, kLogarithm}, {flat}), x.shape());
}

int64_t scaled_size(double size) {
  require(size >= 0 && size <= kMaxExtent, "cannot resize an axis to {}", size);
  return static_cast<int64_t>(size);
}

std::vector<AxisScaling> by_scales(Expr x, const Ints& axes, const std::vector<float>& scales) {
  require(scales.size() == axes.size(), "there are {} scales for {} axes", scales.size(), axes.size());
  std::vector<AxisScaling> result;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = x.size(axes[i]);
    // The product is in single precision, as exporters assume when they choose a scale.
    if (scales[i] != 1)
      result.push_back({axes[i], size, scaled_size(static_cast<float>(size) * scales[i]), scales[i]});
    else
      result.push_back({axes[i], size, size});
  }
  return result;
}

std::vector<AxisScaling> by_sizes(const Call& call, const Ints& axes, const Ints& sizes) {
  require(sizes.size() == axes.size() && !axes.empty(), "there are {} sizes for {} axes", sizes.size(),
          axes.size());
  std::vector<AxisScaling> result;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = call[0].size(axes[i]);
    result.push_back({axes[i], size, sizes[i], size == sizes[i] ? 1 : static_cast<double>(sizes[i]) / size});
  }
  const size_t policy = choose("aspect ratio policy", call.text("keep_aspect_ratio_policy", "stretch"),
                               {"stretch", "not_larger", "not_smaller"});
  if (policy == 0) return result;
  const auto [least, most] = std::ranges::minmax(result, {}, &AxisScaling::scale);
  for (AxisScaling& axis : result) {
    axis.scale = policy == 1 ? least.scale : most.scale;
    axis.output = scaled_size(std::round(axis.scale * static_cast<double>(axis.input)));
  }
  return result;
}

Interpolation read_interpolation(const Call& call) {
  const std::string_view mode = call.text("mode", "nearest");
  return static_cast<Interpolation>(
      choose("mode", mode == "bilinear" ? "linear" : mode, {"nearest", "linear", "cubic"}));
}

Expr resample(Expr x, const Resampling& how, const std::vector<AxisScaling>& axes) {
  const Resize op = make_resize(how, axes);
  if (op.axes.empty()) return x;
  if (is_float(x.element()) || how.interpolation == Interpolation::nearest) return emit(op, {x});
  return cast(emit(op, {cast(x, Element::f32)}), x.element());
}

Results upsample(const Call& call) {
  const Attribute* listed = call.attribute("scales");
  const std::vector<float> scales = listed != nullptr ? listed->floats : call.fixed(1).to_floats();
  const bool shrinks = std::ranges::any_of(scales, [](float scale) { return scale < 1; });
  return resample(
      call[0],
      {read_interpolation(call), Coordinates::asymmetric, shrinks ? Rounding::ceil : Rounding::floor},
      by_scales(call[0], counting(0, call[0].rank()), scales));
}

/// Whatever falls outside the data takes the extrapolation value.
Expr crop_and_resize(const Call& call, const Resampling& how, std::vector<AxisScaling> axes) {
  const std::vector<float> box = call.fixed(1).to_floats();
  require(box.size() == 2 * axes.size(), "the region has {} numbers for {} axes", box.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].crop_begin = box[i];
    axes[i].crop_end = box[axes.size() + i];
  }
  Expr y = resample(call[0], how, axes);
  for (const AxisScaling& axis : axes) {
    const Tensor outside({Element::boolean, {axis.output}});
    for (int64_t i = 0; i < axis.output; ++i) {
      const double source = source_coordinate(how.coordinates, axis, i);
      outside.as<bool>()[i] = source < 0 || source > static_cast<double>(axis.input - 1);
    }
    if (outside.bytes().find('\1') == std::string_view::npos) continue;
    const Expr mask = along_axis(y.with(outside), axis.axis, y.rank());
    y = select(mask, y.scalar(call.real("extrapolation_value", 0)), y);
  }
  return y;
}

Results resize(const Call& call) {
  if (call.opset() < 11) return upsample(call);
  const Expr x = call[0];
  const Resampling how{read_interpolation(call),
                       parse_coordinates(call.text("coordinate_transformation_mode", "half_pixel")),
                       parse_rounding(call.text("nearest_mode", "round_prefer_floor")),
                       call.real("cubic_coeff_a", -0.75F),
                       call.flag("exclude_outside"),
                       call.flag("antialias")};
  const Ints axes = resolve_axes(call.ints("axes", counting(0, x.rank())), x.rank());
  const bool has_sizes = call.optional(3) && call[3].shape() != Shape{0};
  const auto scalings = has_sizes ? by_sizes(call, axes, call.fixed(3).to_ints())
                                  : by_scales(x, axes, call.fixed(2).to_floats());
  return how.coordinates == Coordinates::tf_crop_and_resize ? crop_and_resize(call, how, scalings)
                                                            : resample(x, how, scalings);
}

}  // namespace

Converters network_converters() {
  return {
      {"AveragePool", average_pool},
      {"BatchNormalization", batch_norm},
      {"Conv", conv},
      {"GlobalAveragePool", global_pool<ReduceKind::mean>},
      {"GlobalMaxPool", global_pool<ReduceKind::max>},
      {"LayerNormalization", layer_norm},
      {"LogSoftmax", softmax<true>},
      {"MaxPool", max_pool},
      {"Resize", resize},
      {"Softmax", softmax<false>},
      {"Upsample", upsample, 7},
  };
}

}  // namespace sluice::onnx
