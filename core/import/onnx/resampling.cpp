#include <algorithm>
#include <cmath>

#include "core/graph/ops/warp.hpp"
#include "core/import/onnx/call.hpp"

// Resizing and warping.

namespace sluice::onnx {
namespace {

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
  const size_t policy = parse_enum("aspect ratio policy", call.text("keep_aspect_ratio_policy", "stretch"),
                                   {"stretch", "not_larger", "not_smaller"});
  if (policy == 0) return result;
  const auto [least, most] = std::ranges::minmax(result, {}, &AxisScaling::scale);
  for (AxisScaling& axis : result) {
    axis.scale = policy == 1 ? least.scale : most.scale;
    axis.output = scaled_size(std::round(axis.scale * static_cast<double>(axis.input)));
  }
  return result;
}

Interpolation read_interpolation(const Call& call, std::string_view fallback = "nearest") {
  std::string_view mode = call.text("mode", fallback);
  if (mode.starts_with("bi")) mode.remove_prefix(2);
  return static_cast<Interpolation>(parse_enum("mode", mode, {"nearest", "linear", "cubic"}));
}

Results upsample(const Call& call) {
  const Attribute* listed = call.attribute("scales");
  const std::vector<float> scales = listed != nullptr ? listed->floats : call.const_tensor(1).to_floats();
  return resample(call[0], {read_interpolation(call), Coordinates::asymmetric, Rounding::simple},
                  by_scales(call[0], counting(0, call[0].rank()), scales));
}

/// Whatever falls outside the data takes the extrapolation value.
Expr crop_and_resize(const Call& call, const Resampling& how, std::vector<AxisScaling> axes) {
  const std::vector<float> box = call.const_tensor(1).to_floats();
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
  const auto scalings = has_sizes ? by_sizes(call, axes, call.const_ints(3))
                                  : by_scales(x, axes, call.const_tensor(2).to_floats());
  // From opset 19 ONNX's reference aligns with the end of the unrounded size; runtimes keep to the last
  // element.
  for (const AxisScaling& axis : scalings) {
    const auto exact = static_cast<float>(axis.input) * static_cast<float>(axis.scale);
    require(has_sizes || call.opset() < 19 || how.coordinates != Coordinates::align_corners ||
                exact == static_cast<float>(axis.output),
            "aligning the corners of a size of {} is not supported, since runtimes differ on it: export with "
            "sizes, not scales",
            exact);
  }
  return how.coordinates == Coordinates::tf_crop_and_resize ? crop_and_resize(call, how, scalings)
                                                            : resample(x, how, scalings);
}

Results grid_sample(const Call& call) {
  const size_t padding =
      parse_enum("padding", call.text("padding_mode", "zeros"), {"zeros", "border", "reflection"});
  return emit(GridSample{static_cast<GridFilter>(read_interpolation(call, "linear")),
                         static_cast<GridPadding>(padding), call.flag("align_corners")},
              {call[0], call[1]});
}

Results affine_grid(const Call& call) {
  const Expr theta = call[0];
  const Shape sizes = axes_between(call.const_shape(1), 2);
  const int64_t axes = std::ssize(sizes);
  const Shape column = joined(sizes, {1});
  const bool corners = call.flag("align_corners");
  Exprs coordinates;
  for (int64_t axis = axes; axis-- > 0;) {
    const auto size = static_cast<double>(sizes[axis]);
    const Expr index = cast(arange(theta, sizes[axis]), theta.element());
    const Expr position = corners ? index * 2 / std::max(size - 1, 1.0) - 1 : (index * 2 + 1) / size - 1;
    coordinates.push_back(broadcast(along_axis(position, axis, axes + 1), column));
  }
  coordinates.push_back(broadcast(theta.scalar(1), column));
  const Expr grid = matmul(reshape(concat(coordinates, -1), {-1, axes + 1}), swap_axes(theta, 1, 2));
  return reshape(grid, joined(joined({theta.size(0)}, sizes), {axes}));
}

Results roi_align(const Call& call) {
  const std::string_view older = "output_half_pixel";
  const bool shifted =
      parse_enum("coordinate transformation",
                 call.text("coordinate_transformation_mode", call.opset() < 16 ? older : "half_pixel"),
                 {"half_pixel", older}) == 0;
  const RoiAlign op{call.integer("output_height", 1), call.integer("output_width", 1),
                    call.integer("sampling_ratio", 0), shifted ? 0.0F : 1.0F,
                    parse_enum("mode", call.text("mode", "avg"), {"avg", "max"}) == 1};
  return emit(op, {call[0], call[1] * call.real("spatial_scale", 1) - (shifted ? 0.5 : 0), call[2]});
}

}  // namespace

Converters resampling_converters() {
  return {
      {"AffineGrid", affine_grid}, {"GridSample", grid_sample}, {"Resize", resize},
      {"RoiAlign", roi_align},     {"Upsample", upsample, 7},   {"com.microsoft.GridSample", grid_sample},
  };
}

}  // namespace sluice::onnx
