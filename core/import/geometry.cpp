#include "core/import/geometry.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/ops/support.hpp"
#include "core/graph/ops/window.hpp"

namespace sluice::importing {
namespace {

constexpr double kMaxTableEntries = 1 << 24;

double round_as(Rounding rounding, double x, bool shrinks) {
  switch (rounding) {
    case Rounding::round_prefer_floor: return std::ceil(x - 0.5);
    case Rounding::round_prefer_ceil: return std::floor(x + 0.5);
    case Rounding::floor: return std::floor(x);
    case Rounding::simple: return shrinks ? std::ceil(x) : std::floor(x);
    case Rounding::ceil: break;
  }
  return std::ceil(x);
}

/// Where a coordinate is whole or a half, rounding error decides which neighbour is taken. ONNX Runtime and
/// OpenVINO divide by the scale in single precision, so the same steps here pick the same elements.
float nearest_coordinate(Coordinates coordinates, const AxisScaling& scaling, int64_t index) {
  const auto i = static_cast<float>(index);
  const auto scale = static_cast<float>(scaling.scale);
  switch (coordinates) {
    case Coordinates::asymmetric: return i / scale;
    case Coordinates::tf_half_pixel_for_nn: return (i + 0.5F) / scale;
    case Coordinates::half_pixel: return (i + 0.5F) / scale - 0.5F;
    case Coordinates::pytorch_half_pixel: return scaling.output > 1 ? (i + 0.5F) / scale - 0.5F : 0;
    default: return static_cast<float>(source_coordinate(coordinates, scaling, index));
  }
}

/// A triangle, or Keys' cubic.
double filter(const Resampling& how, double distance) {
  const double x = std::abs(distance);
  if (how.interpolation == Interpolation::linear) return std::max(1 - x, 0.0);
  const double a = how.cubic_coefficient;
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

ops::ResampledAxis make_table(const Resampling& how, const AxisScaling& scaling) {
  const bool nearest = how.interpolation == Interpolation::nearest;
  const double squeeze = how.antialias ? std::min(scaling.scale, 1.0) : 1;
  const double reach =
      nearest ? 0.5 : std::ceil((how.interpolation == Interpolation::cubic ? 2 : 1) / squeeze);
  require(scaling.input > 0 && scaling.input <= INT32_MAX && scaling.output > 0 && scaling.scale > 0 &&
              std::isfinite(scaling.scale + scaling.crop_begin + scaling.crop_end) &&
              2 * reach * static_cast<double>(scaling.output) <= kMaxTableEntries,
          "cannot resize axis {} from {} to {}", scaling.axis, scaling.input, scaling.output);
  ops::ResampledAxis table{scaling.axis, static_cast<int64_t>(2 * reach)};
  const auto last = static_cast<double>(scaling.input - 1);
  std::vector<double> weights(table.taps);
  for (int64_t index = 0; index < scaling.output; ++index) {
    const double x = nearest ? nearest_coordinate(how.coordinates, scaling, index)
                             : source_coordinate(how.coordinates, scaling, index);
    double source = nearest ? round_as(how.rounding, x, scaling.scale < 1) : std::floor(x) - reach + 1;
    double total = 0;
    for (double& weight : weights) {
      const double inside = std::clamp(source, 0.0, last);
      weight = nearest                                   ? 1
               : how.exclude_outside && inside != source ? 0
                                                         : filter(how, (source - x) * squeeze);
      total += weight;
      table.sources.push_back(static_cast<int32_t>(inside));
      source += 1;
    }
    for (const double weight : weights)
      table.weights.push_back(total == 0 ? 0 : static_cast<float>(weight / total));
  }
  return table;
}

}  // namespace

void pad_same(ops::Window& window, const Shape& spatial, bool extra_after) {
  window.pad_before = window.pad_after = Ints(spatial.size(), 0);
  ops::check_window(window, spatial.size());
  for (size_t axis = 0; axis < spatial.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    require(spatial[axis] != kDynamic || stride == 1, "automatic padding needs a size that is known");
    const int64_t last_start = (spatial[axis] - 1) / stride * stride;
    const int64_t total = std::max<int64_t>(last_start + ops::window_span(window, axis) - spatial[axis], 0);
    window.pad_before[axis] = extra_after ? total / 2 : total - total / 2;
    window.pad_after[axis] = total - window.pad_before[axis];
  }
}

Ints ceil_overhang(const ops::Window& window, const Shape& spatial, bool starts_inside) {
  ops::check_window(window, spatial.size());
  Ints overhang;
  for (size_t axis = 0; axis < spatial.size(); ++axis) {
    require(spatial[axis] != kDynamic, "rounding up needs a size that is known");
    const int64_t stride = window.strides[axis];
    const int64_t data_end = window.pad_before[axis] + spatial[axis];
    const int64_t room = data_end + window.pad_after[axis] - ops::window_span(window, axis);
    const int64_t extra = (stride - room % stride) % stride;
    overhang.push_back(starts_inside && room + extra >= data_end ? 0 : extra);
  }
  return overhang;
}

size_t parse_enum(std::string_view what, std::string_view name,
                  std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, name);
  require(found != names.end(), "the {} '{}' is not supported", what, name);
  return found - names.begin();
}

Coordinates parse_coordinates(std::string_view name) {
  return static_cast<Coordinates>(
      parse_enum("coordinate transformation", name,
                 {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                  "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
}

Rounding parse_rounding(std::string_view name) {
  return static_cast<Rounding>(
      parse_enum("rounding", name, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"}));
}

double source_coordinate(Coordinates coordinates, const AxisScaling& scaling, int64_t index) {
  const auto i = static_cast<double>(index);
  const auto input = static_cast<double>(scaling.input);
  const auto output = static_cast<double>(scaling.output);
  const double half_pixel = (i + 0.5) / scaling.scale - 0.5;
  const double fraction = output > 1 ? i / (output - 1) : 0.5;
  switch (coordinates) {
    case Coordinates::half_pixel: break;
    case Coordinates::half_pixel_symmetric: return half_pixel + (input - output / scaling.scale) / 2;
    case Coordinates::pytorch_half_pixel: return output > 1 ? half_pixel : 0;
    case Coordinates::align_corners: return output > 1 ? fraction * (input - 1) : 0;
    case Coordinates::asymmetric: return i / scaling.scale;
    case Coordinates::tf_half_pixel_for_nn: return half_pixel + 0.5;
    case Coordinates::tf_crop_and_resize:
      return (scaling.crop_begin + fraction * (scaling.crop_end - scaling.crop_begin)) * (input - 1);
  }
  return half_pixel;
}

ops::Resize make_resize(const Resampling& how, std::vector<AxisScaling> axes) {
  std::ranges::sort(axes, {}, &AxisScaling::axis);
  ops::Resize resize;
  for (const AxisScaling& scaling : axes) {
    const bool stays = scaling.input == scaling.output && scaling.scale == 1 && scaling.crop_begin == 0 &&
                       scaling.crop_end == 1;
    if (!stays) resize.axes.push_back(make_table(how, scaling));
  }
  return resize;
}

}  // namespace sluice::importing
