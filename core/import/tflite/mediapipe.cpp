#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/graph/ops/conv_transpose.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/warp.hpp"
#include "core/graph/ops/window.hpp"
#include "core/import/tflite/call.hpp"
#include "core/import/tflite/flex_options.hpp"

// MediaPipe's custom ops. Coordinates are combined element by element, since a matrix product may be computed
// in fewer bits than they need.

namespace sluice::tflite {
namespace {

constexpr int64_t kSamePadding = 1;
constexpr int64_t kValidPadding = 2;
constexpr int64_t kMaxPoolTaps = 256;

/// The options of the three oldest ops are a C struct: the padding, and then more 32-bit integers.
Ints struct_options(const Call& call, int64_t count) {
  const std::string_view bytes = call.custom_options();
  require(std::ssize(bytes) >= 4 * count, "its options are missing or damaged");
  Ints fields = Tensor::copy_of({Element::i32, {count}}, bytes.data()).to_ints();
  require(fields[0] == kSamePadding || fields[0] == kValidPadding, "the padding {} is unknown", fields[0]);
  return fields;
}

Expr floats(Expr like, const Shape& shape, const std::vector<float>& values) {
  return like.with(Tensor::floats(shape, values));
}

/// Input 0 with its channels first.
Expr picture_of(const Call& call) {
  require(call[0].rank() == 4 && call[0].is_static(), "the data must have 4 axes of known size");
  return channels_first(call[0]);
}

/// Inputs: data, weights [out, height, width, in], bias. Options: the padding, and the strides in x and y.
Results convolution_transpose_bias(const Call& call) {
  const Ints options = struct_options(call, 3);
  const Expr x = picture_of(call);
  const Expr weights = permute(call[1], {3, 0, 1, 2});
  Window window{axes_between(weights.shape(), 2), {options[2], options[1]}, {1, 1}, {0, 0}, {0, 0}};
  check_window(window, 2);
  for (size_t axis = 0; options[0] == kSamePadding && axis < 2; ++axis) {
    // Unlike TRANSPOSE_CONV's, this padding follows from the size of the data, not from that of the result.
    const int64_t rest = (x.shape()[2 + axis] - 1) % window.strides[axis];
    const int64_t cropped = std::max<int64_t>(window.size[axis] - rest - 1, 0);
    window.pad_before[axis] = cropped / 2;
    window.pad_after[axis] = cropped - cropped / 2;
  }
  return channels_last(emit(ConvTranspose{window, 1, {0, 0}}, {x, weights, call[2]}));
}

/// Options: the padding, the strides in x and y, the window's width and height, and an activation.
Window pool_window(const Ints& options) {
  Window window{{options[4], options[3]}, {options[2], options[1]}, {1, 1}, {0, 0}, {0, 0}};
  check_window(window, 2);
  require(element_count(window.size) <= kMaxPoolTaps, "a window of {} is not supported",
          to_string(window.size));
  return window;
}

/// The second result is each maximum's place in its window, as a float with 0.1 added.
Results max_pool_with_argmax(const Call& call) {
  const Ints options = struct_options(call, 6);
  const Expr x = picture_of(call);
  Window window = pool_window(options);
  if (options[0] == kSamePadding) pad_same(window, axes_between(x.shape(), 2), true);
  const Expr best = emit(Pool{PoolKind::max, window, {0, 0}}, {x});

  const Expr padded = emit(Pad{joined({0, 0}, window.pad_before), joined({0, 0}, window.pad_after)},
                           {x, x.scalar(-std::numeric_limits<double>::infinity())});
  Expr place = broadcast(x.scalar(0.1), best.shape());
  for (int64_t tap = element_count(window.size) - 1; tap >= 0; --tap) {  // so that the first of equals wins
    const Expr rows = slice(padded, 2, tap / window.size[1], best.size(2), window.strides[0]);
    const Expr is_best = equal(slice(rows, 3, tap % window.size[1], best.size(3), window.strides[1]), best);
    place = select(is_best, x.scalar(static_cast<double>(tap) + 0.1), place);
  }
  return Exprs{channels_last(activate(best, static_cast<schema::Activation>(options[5]))),
               channels_last(place)};
}

/// Puts each value back at the place in its window that input 1 gives, among zeros.
Results max_unpool(const Call& call) {
  const Window window = pool_window(struct_options(call, 6));
  require(window.strides == window.size, "strides that differ from the window's size are not supported");
  const Shape shape = known_shape(call[0]);
  require(shape.size() == 4 && call[1].type() == call[0].type(),
          "the places must be floats of the data's shape, as MaxPoolingWithArgmax2D gives them");
  const Expr taps = cast(arange(call[0], element_count(window.size)), Element::f32);
  const Expr tap = reshape(taps, {window.size[0], 1, window.size[1], 1});
  const Expr is_there = equal(unsqueeze(unary(UnaryKind::floor, call[1]), {2, 4}), tap);
  const Expr zero = call[0].scalar(0);
  return reshape(select(is_there, unsqueeze(call[0], {2, 4}), zero),
                 {shape[0], shape[1] * window.size[0], shape[2] * window.size[1], shape[3]});
}

/// Bilinear, at points [batch, height, width, 2] that are x and y in elements. There are zeros all around.
Expr sample_at(Expr picture, Expr points) {
  return channels_last(emit(GridSample{.in_elements = true}, {picture, points}));
}

/// MediaPipe itself registers only version 2 of the three ops below; version 1 has other options and
/// formulas.
void require_version_2(const Call& call) {
  require(call.opset() == 2, "version {} of the op is not supported, only version 2", call.opset());
}

/// Moves points [batch or 1, count, 2] by the x and y rows of matrices [batch, 4, 4].
Expr transform_points(Expr matrices, Expr points) {
  const Expr rows = swap_axes(slice(reshape(matrices, {-1, 4, 4}), 1, 0, 2), 1, 2);
  const auto term = [&](int64_t column) {
    const Expr coordinate = slice(points, 2, column, 1);
    return coordinate * slice(rows, 1, column, 1);
  };
  const Expr of_x = term(0);
  const Expr turned = of_x + term(1);
  return turned + slice(rows, 1, 3, 1);
}

/// Landmarks are [batch, count, 2 or 3]. Their depth stays as it is.
Results transform_landmarks(const Call& call) {
  require_version_2(call);
  require(call[0].rank() == 3 && (call[0].size(2) == 2 || call[0].size(2) == 3),
          "the landmarks must be [batch, count, 2 or 3]");
  const Expr moved = transform_points(call[1], call[0]);
  return call[0].size(2) == 2 ? moved : concat({moved, slice(call[0], 2, 2, 1)}, 2);
}

/// Cuts a crop out of the data. The matrix takes the crop's pixels to the data's.
Results transform_tensor_bilinear(const Call& call) {
  require_version_2(call);
  const FlexOptions options(call.custom_options());
  const Shape grid{options.integer("output_height", 1), options.integer("output_width", 1), 1};
  const Expr picture = picture_of(call);
  const auto centres = [&](int64_t axis) {
    return broadcast(along_axis(cast(arange(picture, grid[axis]), Element::f32) + 0.5, axis, 3), grid);
  };
  const Expr points =
      transform_points(call[1], reshape(concat({centres(1), centres(0)}, 2), {1, -1, 2})) - 0.5;
  // A point beyond the centres of the outer pixels gives 0, with no blending.
  const Expr last =
      floats(points, {2}, {static_cast<float>(picture.size(3) - 1), static_cast<float>(picture.size(2) - 1)});
  const Expr is_inside = equal(binary(BinaryKind::min, relu(points), last), points);
  return sample_at(picture, reshape(select(is_inside, points, points.scalar(-2)), {-1, grid[0], grid[1], 2}));
}

/// Unit vectors along a crop's x and y, each [batch, 1, 2], such that `line` has the angle `angle` in it.
Exprs crop_axes(Expr line, float angle) {
  const Expr length = unary(UnaryKind::sqrt, reduce(ReduceKind::sum, line * line, {2}));
  const Expr has_length = less(length.scalar(0), length);
  const Expr level = floats(line, {2}, {1, 0});
  const Expr along = select(has_length, line / length, level);
  const Expr signs = floats(line, {2}, {-1, 1});
  const auto quarter_turn = [&](Expr vector) { return gather(vector, Ints{1, 0}, 2) * signs; };
  const Expr straight = along * std::cos(angle);
  const Expr x = angle == 0 ? along : straight - quarter_turn(along) * std::sin(angle);
  return {x, quarter_turn(x)};
}

/// The matrix of a crop around some of the landmarks [batch, count, 3], turned to follow two of them.
Results landmarks_to_transform_matrix(const Call& call) {
  require_version_2(call);
  const FlexOptions options(call.custom_options());
  require(call[0].rank() == 3 && call[0].size(2) == 3, "the landmarks must be [batch, count, 3]");
  const Expr landmarks = slice(call[0], 2, 0, 2);
  const auto picked = [&](const Ints& numbers) {
    for (const int64_t number : numbers)
      require(number >= 0 && number < landmarks.size(1), "there is no landmark {}", number);
    return gather(landmarks, numbers, 1);
  };
  const Expr left = picked({options.integer("left_rotation_idx", 0)});
  const Exprs axes = crop_axes(picked({options.integer("right_rotation_idx", 0)}) - left,
                               options.real("target_rotation_radians", 0));
  const Expr subset = picked(options.ints("subset_idxs"));

  // Each axis gives a column, which is the step of one of the crop's pixels, and its share of the corner.
  const std::array scales{options.scale("scale_x"), options.scale("scale_y")};
  const std::array pixels{options.integer("output_width", 1), options.integer("output_height", 1)};
  Exprs columns;
  Exprs corner;
  for (size_t i = 0; i < 2; ++i) {
    const Expr distances = reduce(ReduceKind::sum, subset * axes[i], {2});
    const Expr low = reduce(ReduceKind::min, distances, {1});
    const Expr high = reduce(ReduceKind::max, distances, {1});
    const Expr size = (high - low) * scales.at(i);
    columns.push_back(axes[i] * (size / static_cast<double>(pixels.at(i))));
    corner.push_back(axes[i] * ((low + high - size) * 0.5));
  }
  columns.push_back(broadcast(left.scalar(0), left.shape()));
  columns.push_back(corner[0] + corner[1]);
  const Expr rest = broadcast(floats(left, {2, 4}, {0, 0, 1, 0, 0, 0, 0, 1}), {left.size(0), 2, 4});
  return concat({swap_axes(concat(columns, 1), 1, 2), rest}, 1);
}

}  // namespace

Converters mediapipe_converters() {
  return {
      {"Convolution2DTransposeBias", convolution_transpose_bias},
      {"Landmarks2TransformMatrix", landmarks_to_transform_matrix},
      {"MaxPoolingWithArgmax2D", max_pool_with_argmax},
      {"MaxUnpooling2D", max_unpool},
      {"Resampler", [](const Call& c) -> Results { return sample_at(picture_of(c), c[1]); }},
      {"TransformLandmarks", transform_landmarks},
      {"TransformTensorBilinear", transform_tensor_bilinear},
  };
}

}  // namespace sluice::tflite
