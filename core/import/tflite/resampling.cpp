#include <algorithm>
#include <cmath>

#include "core/import/tflite/call.hpp"

// Ops that change a picture's height and width: resizes, and moves between space and the other axes.

namespace sluice::tflite {
namespace {

constexpr int64_t kMaxSide = 1 << 20;

/// For data with channels first, to the height and width in input 1.
std::vector<AxisScaling> scalings(const Call& call, Expr x) {
  const Shape from = known_shape(x);
  const Shape to = call.const_shape(1);
  require(from.size() == 4 && to.size() == 2, "cannot resize {} to {}", to_string(call[0].type()),
          to_string(to));
  std::vector<AxisScaling> axes;
  for (const int64_t axis : {2, 3}) {
    const int64_t size = to[axis - 2];
    require(from[axis] > 0 && size > 0 && size <= kMaxSide, "cannot resize an axis from {} to {}", from[axis],
            size);
    axes.push_back({axis, from[axis], size, static_cast<double>(size) / static_cast<double>(from[axis])});
  }
  return axes;
}

Results resize_bilinear(const Call& call) {
  const auto& options = call.options<schema::ResizeBilinearOptions>();
  const Coordinates coordinates = options.align_corners()        ? Coordinates::align_corners
                                  : options.half_pixel_centers() ? Coordinates::half_pixel
                                                                 : Coordinates::asymmetric;
  const Expr x = channels_first(call[0]);
  return channels_last(resample(x, {Interpolation::linear, coordinates}, scalings(call, x)));
}

/// Where a coordinate is whole, rounding error decides which neighbour is taken. TFLite multiplies by the
/// step in single precision, where the other formats divide by the scale.
ResampledAxis nearest_table(const AxisScaling& scaling, const schema::ResizeNearestNeighborOptions& options) {
  const int64_t ends = options.align_corners() && scaling.output > 1 ? 1 : 0;
  const float step = static_cast<float>(scaling.input - ends) / static_cast<float>(scaling.output - ends);
  ResampledAxis table{scaling.axis, 1, {}, std::vector(scaling.output, 1.0F)};
  for (int64_t index = 0; index < scaling.output; ++index) {
    const float place = (static_cast<float>(index) + (options.half_pixel_centers() ? 0.5F : 0)) * step;
    const auto source = static_cast<int64_t>(options.align_corners() ? std::round(place) : std::floor(place));
    table.sources.push_back(static_cast<int32_t>(std::min(source, scaling.input - 1)));
  }
  return table;
}

Results resize_nearest_neighbor(const Call& call) {
  const Expr x = channels_first(call[0]);
  Resize op;
  for (const AxisScaling& scaling : scalings(call, x))
    op.axes.push_back(nearest_table(scaling, call.options<schema::ResizeNearestNeighborOptions>()));
  return channels_last(emit(op, {x}));
}

template <class Options, Expr (*kMove)(Expr, int64_t, bool)>
Results move_blocks(const Call& call) {
  return channels_last(kMove(channels_first(call[0]), call.options<Options>().block_size(), true));
}

/// The inputs of SPACE_TO_BATCH_ND and its reverse. Blocks cover the axes that follow the batch.
struct Blocks {
  explicit Blocks(const Call& call)
      : sizes(call.const_shape(1)), count(std::ssize(sizes)), before(call[0].rank(), 0), after(before) {
    const Ints margins = call.const_ints(2);
    require(count < call[0].rank() && std::ssize(margins) == 2 * count && element_count(sizes) > 0,
            "the blocks {} do not fit {}", to_string(sizes), to_string(call[0].type()));
    for (int64_t i = 0; i < count; ++i) {
      before[1 + i] = margins[2 * i];
      after[1 + i] = margins[2 * i + 1];
    }
  }

  Shape sizes;
  int64_t count;
  Ints before;  ///< for every axis, what is padded or cropped
  Ints after;
};

Results space_to_batch(const Call& call) {
  const Blocks blocks(call);
  const Expr x = pad(call[0], blocks.before, blocks.after);
  const Shape shape = known_shape(x);
  Shape split{shape[0]};
  Shape result{-1};
  Ints within;
  Ints across{0};
  for (int64_t i = 0; i < blocks.count; ++i) {
    result.push_back(shape[1 + i] / blocks.sizes[i]);
    split = joined(split, {result.back(), blocks.sizes[i]});
    across.push_back(2 * i + 1);
    within.push_back(2 * i + 2);
  }
  across.push_back(std::ssize(split));
  const Expr moved = transpose(reshape(x, joined(split, {-1})), joined(within, across));
  return reshape(moved, joined(result, axes_between(shape, 1 + blocks.count)));
}

Results batch_to_space(const Call& call) {
  const Blocks blocks(call);
  const Shape shape = known_shape(call[0]);
  Shape result = shape;
  result[0] /= element_count(blocks.sizes);
  Shape split = joined(blocks.sizes, axes_between(result, 0, 1 + blocks.count));
  Ints order{blocks.count};
  for (int64_t i = 0; i < blocks.count; ++i) {
    order = joined(order, {blocks.count + 1 + i, i});
    result[1 + i] = element_count(Shape{shape[1 + i], blocks.sizes[i]});
  }
  order.push_back(std::ssize(split));
  Expr y = reshape(transpose(reshape(call[0], joined(split, {-1})), order), result);
  for (int64_t axis = 1; axis <= blocks.count; ++axis) {
    require(blocks.before[axis] <= result[axis] && blocks.after[axis] >= 0 && blocks.before[axis] >= 0,
            "the crops do not fit {}", to_string(result));
    y = slice(y, axis, blocks.before[axis], result[axis] - blocks.before[axis] - blocks.after[axis]);
  }
  return y;
}

}  // namespace

Converters resampling_converters() {
  return {
      {"BATCH_TO_SPACE_ND", batch_to_space},
      {"DEPTH_TO_SPACE", move_blocks<schema::DepthToSpaceOptions, depth_to_space>},
      {"RESIZE_BILINEAR", resize_bilinear},
      {"RESIZE_NEAREST_NEIGHBOR", resize_nearest_neighbor},
      {"SPACE_TO_BATCH_ND", space_to_batch},
      {"SPACE_TO_DEPTH", move_blocks<schema::SpaceToDepthOptions, space_to_depth>},
  };
}

}  // namespace sluice::tflite
