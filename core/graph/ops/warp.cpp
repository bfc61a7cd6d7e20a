#include "core/graph/ops/warp.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

constexpr size_t kMaxGridAxes = 3;
constexpr int64_t kMaxCellSamples = 4096;

struct Tap {
  int64_t offset;
  float weight;
};

/// The taps of one coordinate on one axis, without those that padding makes zero.
struct AxisTaps {
  std::array<Tap, 4> taps;
  size_t count = 0;
};

float reflected(float x, float low, float high) {
  const float span = high - low;
  if (span <= 0) return low;
  const float phase = std::fmod(std::abs(x - low), 2 * span);
  return low + std::min(phase, 2 * span - phase);
}

/// Keys' cubic with a coefficient of -0.75.
float cubic(float distance) {
  const float x = std::abs(distance);
  return x <= 1 ? (1.25F * x - 2.25F) * x * x + 1 : -0.75F * (((x - 5) * x + 8) * x - 4);
}

AxisTaps grid_taps(const GridSample& op, float coordinate, int64_t size) {
  constexpr float kFar = 1e9;  // also stands for NaN
  const auto last = static_cast<float>(size - 1);
  const float margin = op.align_corners ? 0 : 0.5F;
  const auto padded = [&](float x) {
    if (op.padding == GridPadding::reflection) x = reflected(x, -margin, last + margin);
    return op.padding == GridPadding::zeros ? x : std::clamp(x, 0.0F, last);
  };
  if (!op.in_elements) coordinate = (coordinate + 1) / 2 * (last + 2 * margin) - margin;
  float x = std::min(kFar, std::max(-kFar, coordinate));
  AxisTaps result;
  const auto add = [&](float position, float weight) {
    const auto index = static_cast<int64_t>(position);
    if (index >= 0 && index < size) result.taps.at(result.count++) = {index, weight};
  };
  if (op.filter != GridFilter::cubic) x = padded(x);
  const auto truncated = static_cast<float>(static_cast<int32_t>(x));  // std::floor is a call on baseline x86
  const float below = truncated > x ? truncated - 1 : truncated;
  if (op.filter == GridFilter::nearest) {
    add(std::nearbyint(x), 1);
  } else if (op.filter == GridFilter::linear) {
    add(below, 1 - (x - below));
    add(below + 1, x - below);
  } else {
    for (const float step : {-1.0F, 0.0F, 1.0F, 2.0F}) add(padded(below + step), cubic(x - below - step));
  }
  return result;
}

/// Replaces each of the first `count` taps by its products with those of the next axis. Returns the new
/// count.
size_t extend(std::span<Tap> taps, size_t count, const AxisTaps& next, int64_t size) {
  for (size_t i = count; i-- > 0;) {
    const Tap tap = taps[i];
    for (size_t j = 0; j < next.count; ++j)
      taps[i * next.count + j] = {tap.offset * size + next.taps[j].offset, tap.weight * next.taps[j].weight};
  }
  return count * next.count;
}

/// For each cell on one axis of a box, two taps to a sample.
std::vector<std::vector<Tap>> cell_taps(const RoiAlign& op, float begin, float end, int64_t cells,
                                        int64_t size) {
  const float cell =
      (op.least_size > 0 ? std::max(end - begin, op.least_size) : end - begin) / static_cast<float>(cells);
  require(std::abs(cell) <= kMaxCellSamples, "a box from {} to {} is absurdly large", begin, end);
  const int64_t samples = op.samples > 0 ? op.samples : static_cast<int64_t>(std::ceil(cell));
  const auto last = static_cast<float>(size - 1);
  std::vector<std::vector<Tap>> result(cells);
  for (int64_t index = 0; index < cells; ++index) {
    for (int64_t sample = 0; sample < samples; ++sample) {
      const float x = begin + static_cast<float>(index) * cell +
                      (static_cast<float>(sample) + 0.5F) * cell / static_cast<float>(samples);
      const float inside = x >= -1 && x <= last + 1 ? 1 : 0;
      const float clamped = std::min(last, std::max(0.0F, x));
      const int64_t below = std::min(static_cast<int64_t>(clamped), size - 1);
      const float fraction = clamped - static_cast<float>(below);
      result[index].push_back({below, inside * (1 - fraction)});
      result[index].push_back({std::min(below + 1, size - 1), inside * fraction});
    }
  }
  return result;
}

float pool_cell(const float* plane, int64_t width, std::span<const Tap> rows, std::span<const Tap> columns,
                bool maximum) {
  if (rows.empty() || columns.empty()) return 0;
  float total = maximum ? -INFINITY : 0;
  for (const Tap& row : rows) {
    for (const Tap& column : columns) {
      const float value = row.weight * column.weight * plane[row.offset * width + column.offset];
      total = maximum ? std::max(total, value) : total + value;
    }
  }
  return maximum ? total : 4 * total / static_cast<float>(rows.size() * columns.size());
}

Tensor single_precision(const Tensor& output) {
  return output.element() == Element::f32 ? output : Tensor({Element::f32, output.shape()});
}

}  // namespace

Types GridSample::infer(Operands operands) const {
  require_operands(operands, 2);
  const Type& data = operands[0].type;
  const Type& grid = operands[1].type;
  require_float(data);
  require_float(grid);
  if (data.rank() < 3 || data.rank() > kMaxGridAxes + 2 || grid.rank() != data.rank() ||
      !may_equal(grid.shape[0], data.shape[0]) || grid.shape.back() != std::ssize(data.shape) - 2) {
    fail("cannot sample {} with the grid {}", to_string(data), to_string(grid));
  }
  require(std::count(data.shape.begin() + 2, data.shape.end(), 0) == 0, "cannot sample an empty axis");
  return {
      {data.element, joined({data.shape[0], data.shape[1]}, axes_between(grid.shape, 1, grid.rank() - 1))}};
}

void GridSample::evaluate(Tensors inputs, Tensors outputs) const {
  const Tensor data = inputs[0].cast(Element::f32);
  const Tensor grid = inputs[1].cast(Element::f32);
  const Tensor result = single_precision(outputs[0]);
  const Shape sizes = axes_between(data.shape(), 2);
  const int64_t channels = data.shape()[1];
  const int64_t plane = element_count(sizes);
  const int64_t positions = element_count(axes_between(result.shape(), 2));
  const float* coordinates = grid.as<float>().data();
  std::array<Tap, size_t{1} << (2 * kMaxGridAxes)> taps{};
  for (int64_t picture = 0; picture < data.shape()[0]; ++picture) {
    const float* in = data.as<float>().data() + picture * channels * plane;
    float* out = result.as<float>().data() + picture * channels * positions;
    for (int64_t position = 0; position < positions; ++position, coordinates += sizes.size()) {
      taps[0] = {0, 1};
      size_t count = 1;
      for (size_t axis = 0; axis < sizes.size(); ++axis) {
        const AxisTaps next = grid_taps(*this, coordinates[sizes.size() - 1 - axis], sizes[axis]);
        count = extend(taps, count, next, sizes[axis]);
      }
      for (int64_t channel = 0; channel < channels; ++channel) {
        float sum = 0;
        for (const Tap& tap : std::span(taps).first(count))
          sum += tap.weight * in[channel * plane + tap.offset];
        out[channel * positions + position] = sum;
      }
    }
  }
  convert(result, outputs[0]);
}

Types RoiAlign::infer(Operands operands) const {
  require_operands(operands, 3);
  const Type& data = operands[0].type;
  const Type& boxes = operands[1].type;
  const Type& pictures = operands[2].type;
  require_float(data);
  require_integer(pictures);
  if (data.rank() != 4 || data.shape[2] == 0 || data.shape[3] == 0 || boxes.rank() != 2 ||
      boxes.shape[1] != 4 || pictures.rank() != 1 || !may_equal(boxes.shape[0], pictures.shape[0])) {
    fail("the boxes {} and batch indices {} do not fit {}", to_string(boxes), to_string(pictures),
         to_string(data));
  }
  require(height > 0 && width > 0 && samples >= 0 && samples <= kMaxCellSamples,
          "cannot pool into {}x{} cells of {} samples", width, height, samples);
  return {{data.element, {boxes.shape[0], data.shape[1], height, width}}};
}

void RoiAlign::evaluate(Tensors inputs, Tensors outputs) const {
  if (outputs[0].count() == 0) return;
  const Tensor data = inputs[0].cast(Element::f32);
  const Shape& shape = data.shape();
  const std::vector<float> boxes = inputs[1].to_floats();
  const Tensor result = single_precision(outputs[0]);
  const float* box = boxes.data();
  float* out = result.as<float>().data();
  for (const int64_t picture : inputs[2].to_ints()) {
    require(picture >= 0 && picture < shape[0], "a box names picture {} of {}", picture, shape[0]);
    const auto columns = cell_taps(*this, box[0], box[2], width, shape[3]);
    const auto rows = cell_taps(*this, box[1], box[3], height, shape[2]);
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      const float* plane = data.as<float>().data() + (picture * shape[1] + channel) * shape[2] * shape[3];
      for (const auto& row : rows) {
        for (const auto& column : columns) *out++ = pool_cell(plane, shape[3], row, column, maximum);
      }
    }
    box += 4;
  }
  convert(result, outputs[0]);
}

}  // namespace sluice::ops
