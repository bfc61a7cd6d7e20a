#pragma once

#include "core/graph/ops/spatial.hpp"

// Turns the conventions of model formats into the resolved attributes that ops take.

namespace sluice::importing {

/// Pads so that each axis has ceil(size / stride) positions; an odd element goes after if `extra_after`.
void pad_same(ops::Window& window, const Shape& spatial, bool extra_after);

/// The overhang that rounds a pool's size up. With `starts_inside`, a last window that would begin in the
/// padding is left out.
Ints ceil_overhang(const ops::Window& window, const Shape& spatial, bool starts_inside);

enum class Interpolation : uint8_t { nearest, linear, cubic };

/// Where output i lies on the input axis.
enum class Coordinates : uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize,
};

enum class Rounding : uint8_t {
  round_prefer_floor,
  round_prefer_ceil,
  floor,
  ceil,
  simple,  ///< up along an axis that shrinks, and down along any other
};

struct Resampling {
  Interpolation interpolation = Interpolation::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  Rounding rounding = Rounding::round_prefer_floor;
  double cubic_coefficient = -0.75;
  bool exclude_outside = false;
  bool antialias = false;
};

struct AxisScaling {
  int64_t axis = 0;
  int64_t input = 0;
  int64_t output = 0;
  double scale = 1;
  double crop_begin = 0;  ///< for tf_crop_and_resize, as fractions of the axis
  double crop_end = 1;
};

/// From the names that ONNX and OpenVINO share, which are the enumerators'.
Coordinates parse_coordinates(std::string_view name);
Rounding parse_rounding(std::string_view name);

double source_coordinate(Coordinates coordinates, const AxisScaling& scaling, int64_t index);

/// Leaves out the axes that stay as they are.
ops::Resize make_resize(const Resampling& how, std::vector<AxisScaling> axes);

/// The position of `name` in `names`. Fails, calling it a `what`, if it is not there.
size_t parse_enum(std::string_view what, std::string_view name,
                  std::initializer_list<std::string_view> names);

}  // namespace sluice::importing
