#include "core/graph/ops/spatial.hpp"

#include <algorithm>
#include <limits>

#include "core/graph/ops/support.hpp"
#include "core/graph/ops/window.hpp"

namespace sluice::ops {
namespace {

Shape spatial_axes(const Shape& shape) { return axes_between(shape, 2); }

void require_spatial(const Type& data) {
  if (data.rank() < 3) fail("expected [batch, channels, spatial axes...] but got {}", to_string(data));
}

/// `output` with its spatial axes replaced by what the windows there cover.
Region window_region(const Window& window, const Shape& input, Region output) {
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    Interval& range = output[axis + 2];
    const Slide slide = Slide::along(window, axis);
    const int64_t first = slide.origin(range.begin);
    const int64_t end = range.end > range.begin ? first + slide.span(range.end - range.begin) : first;
    range = {std::clamp<int64_t>(first, 0, input[axis + 2]), std::clamp<int64_t>(end, 0, input[axis + 2])};
  }
  return output;
}

template <class T>
void convolve(const Conv& conv, const Tensor& data, const Tensor& weights, const Tensor& result) {
  const Shape input = spatial_axes(data.shape());
  const Shape positions = spatial_axes(result.shape());
  const int64_t input_plane = element_count(input);
  const int64_t output_plane = element_count(positions);
  const int64_t filters = weights.shape()[0];
  const int64_t depth = weights.shape()[1];
  const int64_t taps = element_count(conv.window.size);
  const T* all_weights = weights.as<T>().data();
  const T* in = data.as<T>().data();
  T* out = result.as<T>().data();
  for (int64_t tap = 0; tap < taps; ++tap) {
    const std::vector<TapRun> runs = tap_runs(conv.window, tap, input, positions);
    for (int64_t plane = 0; plane < result.shape()[0] * filters; ++plane) {
      const int64_t first_channel = plane / (filters / conv.groups) * depth;
      for (int64_t channel = 0; channel < depth; ++channel) {
        const T weight = all_weights[(plane % filters * depth + channel) * taps + tap];
        const T* source = in + (first_channel + channel) * input_plane;
        for (const TapRun& run : runs) {
          add_scaled(out + plane * output_plane + run.position, run.position_step, source + run.source,
                     run.source_step, weight, run.count);
        }
      }
    }
  }
}

/// For each position, the number of taps that an average divides by.
std::vector<int32_t> tap_counts(const Pool& pool, Shape input, const Shape& positions) {
  Window window = pool.window;
  for (size_t axis = 0; pool.kind == PoolKind::average_padded && axis < input.size(); ++axis) {
    input[axis] += window.pad_before[axis] + window.pad_after[axis];
    window.pad_before[axis] = 0;
  }
  static_cast<void>(element_count(input));  // refuses padding so large that strides would overflow
  std::vector<int32_t> counts(element_count(positions));
  for (int64_t tap = element_count(window.size); tap-- > 0;) {
    for (const TapRun& run : tap_runs(window, tap, input, positions)) {
      for (int64_t i = 0; i < run.count; ++i) ++counts[run.position + i * run.position_step];
    }
  }
  return counts;
}

template <class T>
void pool_planes(const Pool& pool, const Tensor& data, const Tensor& result) {
  const Shape input = spatial_axes(data.shape());
  const Shape positions = spatial_axes(result.shape());
  const int64_t input_plane = element_count(input);
  const int64_t output_plane = element_count(positions);
  const bool takes_max = pool.kind == PoolKind::max;
  using Limits = std::numeric_limits<T>;
  const T* in = data.as<T>().data();
  const auto out = result.as<T>();
  std::ranges::fill(out, !takes_max ? T{} : Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
  for (int64_t tap = 0, taps = element_count(pool.window.size); tap < taps; ++tap) {
    const std::vector<TapRun> runs = tap_runs(pool.window, tap, input, positions);
    for (int64_t plane = 0; plane < data.shape()[0] * data.shape()[1]; ++plane) {
      for (const TapRun& run : runs) {
        for (int64_t i = 0; i < run.count; ++i) {
          T& total = out[plane * output_plane + run.position + i * run.position_step];
          const T x = in[plane * input_plane + run.source + i * run.source_step];
          total = takes_max ? std::max(total, x) : total + x;
        }
      }
    }
  }
  if (takes_max) return;
  const std::vector<int32_t> counts = tap_counts(pool, input, positions);
  for (size_t i = 0; i < out.size(); ++i) out[i] /= static_cast<T>(std::max(counts[i % counts.size()], 1));
}

bool only_picks(const ResampledAxis& table) {
  return table.taps == 1 && std::ranges::all_of(table.weights, [](float weight) { return weight == 1; });
}

Tensor resample(const Tensor& data, const ResampledAxis& table) {
  Shape shape = data.shape();
  shape[table.axis] = table.size();
  if (only_picks(table)) {
    Tensor picked({data.element(), shape});
    copy_slices(data, table.axis, {table.sources.begin(), table.sources.end()}, picked);
    return picked;
  }
  const AroundAxis around(data.shape(), table.axis);
  const Doubles x(data);
  Tensor result({Element::f64, shape});
  const Doubles y(result);
  for (int64_t outer = 0; outer < around.outer && around.inner != 0; ++outer) {
    for (int64_t entry = 0; entry < std::ssize(table.sources); ++entry) {
      add_scaled<double>(&y[(outer * shape[table.axis] + entry / table.taps) * around.inner], 1,
                         &x[(outer * around.size + table.sources[entry]) * around.inner], 1,
                         table.weights[entry], around.inner);
    }
  }
  return result;
}

}  // namespace

bool is_pointwise(const Conv& conv) {
  const Window& window = conv.window;
  const Ints ones(window.size.size(), 1);
  const Ints zeros(window.size.size(), 0);
  return conv.groups == 1 && window.size == ones && window.strides == ones && window.pad_before == zeros &&
         window.pad_after == zeros;
}

bool only_picks(const Resize& resize) {
  return std::ranges::all_of(resize.axes, [](const ResampledAxis& table) { return only_picks(table); });
}

Types Conv::infer(Operands operands) const {
  require(operands.size() >= 3, "Conv needs data, weights and a bias");
  const Type& data = operands[0].type;
  const Type& weights = operands[1].type;
  require_spatial(data);
  require_same_element(data, weights);
  if (weights.rank() != data.rank() || !weights.is_static() || spatial_axes(weights.shape) != window.size ||
      groups < 1 || groups > kMaxExtent || weights.shape[0] % groups != 0 ||
      !may_equal(data.shape[1], weights.shape[1] * groups)) {
    fail("the weights {} do not fit the data {} with {} group(s)", to_string(weights), to_string(data),
         groups);
  }
  if (operands[2].type != Type{data.element, {weights.shape[0]}}) {
    fail("the bias {} does not fit the weights {}", to_string(operands[2].type), to_string(weights));
  }
  const Type result{data.element, joined({data.shape[0], weights.shape[0]},
                                         window_positions(window, spatial_axes(data.shape)))};
  check_epilogue(epilogue, operands.subspan(3), result);
  return {result};
}

void Conv::evaluate(Tensors inputs, Tensors outputs) const {
  const Shape& shape = outputs[0].shape();
  if (outputs[0].count() == 0) return;
  compute_as(outputs[0].element(), outputs[0], [&]<class T>(T /*tag*/, const Tensor& result) {
    const Element wide = result.element();
    Placement bias{0, Ints(shape.size(), 0)};
    bias.strides[1] = 1;
    copy_block(shape, inputs[2].cast(wide), bias, result, {0, dense_strides(shape)});
    convolve<Wrapping<T>>(*this, inputs[0].cast(wide), inputs[1].cast(wide), result);
  });
  apply_epilogue(epilogue, inputs.subspan(3), outputs[0]);
}

Region Conv::input_region(Operands operands, size_t operand, const Region& output) const {
  const Shape& shape = operands[operand].type.shape;
  if (operand >= 3) return broadcast_region(shape, output);
  if (operand != 0) {
    Region filters = whole_region(shape);
    filters[0] = output[1];
    return filters;
  }
  const Shape& weights = operands[1].type.shape;
  const int64_t per_group = std::max<int64_t>(weights[0] / groups, 1);
  Region region = window_region(window, shape, output);
  region[1] = {output[1].begin / per_group * weights[1],
               (output[1].end + per_group - 1) / per_group * weights[1]};
  return region;
}

Types Pool::infer(Operands operands) const {
  require_operands(operands, 1);
  const Type& data = operands[0].type;
  require_spatial(data);
  if (kind != PoolKind::max) require_float(data);
  require(overhang.size() == data.rank() - 2, "a pool needs one overhang for each spatial axis");
  return {{data.element, joined({data.shape[0], data.shape[1]},
                                window_positions(window, spatial_axes(data.shape), overhang))}};
}

void Pool::evaluate(Tensors inputs, Tensors outputs) const {
  if (outputs[0].count() == 0) return;
  compute_as(outputs[0].element(), outputs[0], [&]<class T>(T /*tag*/, const Tensor& result) {
    pool_planes<T>(*this, inputs[0].cast(result.element()), result);
  });
}

Region Pool::input_region(Operands operands, size_t /*operand*/, const Region& output) const {
  return window_region(window, operands[0].type.shape, output);
}

Types Resize::infer(Operands operands) const {
  require_operands(operands, 1);
  Type result = operands[0].type;
  int64_t previous = -1;
  for (const ResampledAxis& table : axes) {
    int64_t& size = result.shape[require_axis(table.axis, result)];
    require(table.axis > previous, "the axes must ascend");
    previous = table.axis;
    require(table.taps >= 1 && table.sources.size() == table.weights.size() &&
                std::ssize(table.sources) % table.taps == 0,
            "the resampling table of axis {} is malformed", table.axis);
    require(std::ranges::all_of(table.sources, [&](int32_t source) { return source >= 0 && source < size; }),
            "the resampling table of axis {} reads outside the data", table.axis);
    if (!only_picks(table)) require_float(result);
    size = table.size();
  }
  return {result};
}

void Resize::evaluate(Tensors inputs, Tensors outputs) const {
  Tensor data = inputs[0];
  for (const ResampledAxis& table : axes) data = resample(data, table);
  convert(data, outputs[0]);
}

Region Resize::input_region(Operands /*operands*/, size_t /*operand*/, const Region& output) const {
  Region region = output;
  for (const ResampledAxis& table : axes) {
    Interval& range = region[table.axis];
    const auto read =
        std::span(table.sources).subspan(range.begin * table.taps, (range.end - range.begin) * table.taps);
    range = read.empty() ? Interval{} : Interval{std::ranges::min(read), std::ranges::max(read) + 1};
  }
  return region;
}

}  // namespace sluice::ops
