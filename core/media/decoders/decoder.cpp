#include "core/media/decoders/decoder.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/text.hpp"

namespace sluice {

OutputValues::OutputValues(const Tensor& output, int picture)
    : data_(output.data()), element_(output.element()) {
  const int64_t pictures = output.shape()[0];
  require(picture >= 0 && picture < pictures, "a run of {} pictures has no picture {}", pictures, picture);
  data_ += output.type().bytes() / static_cast<size_t>(pictures) * static_cast<size_t>(picture);
}

bool OutputValues::are_below(float bound, int64_t offset, int count) const {
  constexpr int kBlock = 16;  // a fixed length, which the compiler turns into vectors
  if (element_ != Element::f32 || count < kBlock) return false;
  std::array<int, kBlock> below{};
  below.fill(1);
  for (int next = 0; next < count; next += kBlock) {
    const float* values = reinterpret_cast<const float*>(data_) + offset + std::min(next, count - kBlock);
    for (int i = 0; i < kBlock; ++i) below[i] &= int{values[i] < bound} & int{values[i] > -INFINITY};
  }
  return std::reduce(below.begin(), below.end()) == kBlock;
}

BestClass best_class(const OutputValues& values, int64_t offset, int classes, int64_t step) {
  BestClass best{0, -INFINITY};
  for (int id = 0; id < classes; ++id) {
    const float value = values[offset + id * step];
    if (!std::isfinite(value)) return {id, value};
    if (value > best.value) best = {id, value};
  }
  return best;
}

void softmax(std::span<float> values) {
  const float highest = std::ranges::max(values);
  float total = 0;
  for (float& value : values) total += value = std::exp(value - highest);
  for (float& value : values) value /= total;
}

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

size_t DecoderInputs::output(std::string_view name) const {
  const size_t position = any_output(name);
  const Element element = outputs[position].type.element;
  if (!is_float(element) || element == Element::f64) misfit(position, "f32, f16 or bf16");
  return position;
}

size_t DecoderInputs::output(std::string_view name, const Shape& needed) const {
  const size_t position = output(name);
  if (outputs[position].type.shape != needed) misfit(position, to_string(needed));
  return position;
}

size_t DecoderInputs::any_output(std::string_view name) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].name == name) return claimed.emplace_back(i);
  }
  throw Misfit(fmt::format("the model has no output \"{}\"", name));
}

bool DecoderInputs::is_fixed_batch(const Shape& shape) const {
  return !shape.empty() && is_static(shape) && shape[0] == batch && element_count(shape) != 0;
}

void DecoderInputs::misfit(size_t output, std::string_view needed) const {
  throw Misfit(fmt::format("output \"{}\" is {}, but for a {}x{} input the decoder needs {}",
                           outputs[output].name, to_string(outputs[output].type), width, height, needed));
}

std::string to_string(std::span<const Declared> tensors) {
  std::vector<std::string> parts;
  for (const Declared& tensor : tensors) {
    parts.push_back(tensor.has_shape ? tensor.name + " " + to_string(tensor.type) : tensor.name);
  }
  return joined(parts);
}

Keypoint Grid::point(int64_t cell, float x, float y) const {
  const int64_t row = cell / columns;
  const auto side = static_cast<float>(stride);
  return {(static_cast<float>(cell % columns) + x) * side, (static_cast<float>(row) + y) * side};
}

Edges Grid::box(int64_t cell, const OutputValues& values, int64_t offset) const {
  const Keypoint centre = point(cell, values[offset], values[offset + 1]);
  const auto side = static_cast<float>(stride);
  return Edges::around(centre.x, centre.y, std::exp(values[offset + 2]) * side,
                       std::exp(values[offset + 3]) * side);
}

std::vector<Grid> read_grids(Description& description, const DecoderInputs& model) {
  constexpr double kMaxStride = 1024;
  std::vector<Grid> grids;
  for (const double value : description.numbers("detect.strides", {8, 16, 32})) {
    if (value < 1 || value > kMaxStride || value != std::floor(value)) {
      description.refuse("detect.strides", fmt::format("must be whole numbers from 1 to {}", kMaxStride));
    }
    Grid grid = Grid::over(model.width, model.height, static_cast<int>(value));
    if (!grids.empty()) grid.first = grids.back().end();
    grids.push_back(grid);
  }
  return grids;
}

Extras read_extras(Description& description, const DecoderInputs& model) {
  constexpr int kMaxValues = 4096;
  using Kind = Extras::Kind;
  const auto planes = std::find_if(model.outputs.begin(), model.outputs.end(),
                                   [](const Declared& output) { return output.type.rank() == 4; });
  const bool has_prototypes = model.outputs.size() == 2 && planes == model.outputs.begin() + 1;
  Extras extras{description.choice("detect.extras", {"none", "keypoints", "mask", "angle"},
                                   has_prototypes ? Kind::mask : Kind::none)};
  if (extras.kind == Kind::angle) extras.values = 1;
  if (extras.kind == Kind::keypoints) {
    extras.keypoint_values = description.integer("detect.keypoint-values", 3, 2, 3);
    extras.values = extras.keypoint_values * description.integer("detect.keypoints", 17, 1, kMaxValues);
  }
  if (extras.kind == Kind::mask) {
    extras.prototypes = model.output(
        description.text("detect.prototypes", planes != model.outputs.end() ? planes->name : "output1"));
    const Shape& shape = model.outputs[extras.prototypes].type.shape;
    if (shape.size() != 4 || !model.is_fixed_batch(shape) || shape[1] > kMaxValues)
      model.misfit(extras.prototypes, fmt::format("[{},prototypes,rows,columns]", model.batch));
    extras.values = static_cast<int>(shape[1]);
  }
  return extras;
}

Keypoint read_box_unit(Description& description, const DecoderInputs& model, bool fraction_by_default) {
  if (!description.flag("detect.box-units", "pixels", "fraction", fraction_by_default)) return {1, 1};
  return {static_cast<float>(model.width), static_cast<float>(model.height)};
}

BoxFormat read_box_format(Description& description, BoxFormat fallback) {
  return description.choice("detect.box-format", {"xyxy", "xywh", "cxcywh"}, fallback);
}

Edges edges_of(BoxFormat format, Keypoint unit, const std::array<float, 4>& box) {
  const float a = box[0] * unit.x;
  const float b = box[1] * unit.y;
  const float c = box[2] * unit.x;
  const float d = box[3] * unit.y;
  if (format == BoxFormat::cxcywh) return Edges::around(a, b, c, d);
  return format == BoxFormat::xywh ? Edges{a, b, a + c, b + d} : Edges{a, b, c, d};
}

}  // namespace sluice
