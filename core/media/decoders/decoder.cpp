#include "core/media/decoders/decoder.hpp"

#include <cmath>

#include "core/media/text.hpp"

namespace sluice {

OutputValues::OutputValues(const Tensor& output, int picture)
    : data_(output.data()), element_(output.element()) {
  const int64_t pictures = output.shape()[0];
  require(picture >= 0 && picture < pictures, "a run of {} pictures has no picture {}", pictures, picture);
  data_ += output.type().bytes() / static_cast<size_t>(pictures) * static_cast<size_t>(picture);
}

BestClass best_class(const OutputValues& values, int64_t offset, int classes) {
  BestClass best{0, -INFINITY};
  for (int id = 0; id < classes; ++id) {
    const float value = values[offset + id];
    if (!std::isfinite(value)) return {id, value};
    if (value > best.value) best = {id, value};
  }
  return best;
}

size_t DecoderInputs::output(std::string_view name) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].name != name) continue;
    const Element element = outputs[i].type.element;
    if (!is_float(element) || element == Element::f64) misfit(i, "f32, f16 or bf16");
    return i;
  }
  throw Misfit(fmt::format("the model has no output \"{}\"", name));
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
    const int stride = static_cast<int>(value);
    grids.push_back({stride, (model.width + stride - 1) / stride, (model.height + stride - 1) / stride});
  }
  return grids;
}

}  // namespace sluice
