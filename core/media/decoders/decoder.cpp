#include "core/media/decoders/decoder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/base/text.hpp"
#include "core/media/descriptions/port_pattern.hpp"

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
  // By the bits, and in blocks of a fixed size, so that it is vectorised.
  constexpr size_t kBlock = 64;
  constexpr uint32_t kExponent = 0x7F800000;
  uint32_t spoilt = 0;
  for (; values.size() >= kBlock; values = values.subspan(kBlock)) {
    for (size_t i = 0; i < kBlock; ++i)
      spoilt |= (std::bit_cast<uint32_t>(values[i]) & kExponent) == kExponent ? 1U : 0U;
  }
  return spoilt == 0 && std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

size_t DecoderInputs::output(std::string_view name) const {
  const size_t position = any_output(name);
  const Element element = outputs[position].type.element;
  if (!is_float(element) || element == Element::f64) misfit(position, "f32, f16 or bf16");
  return position;
}

std::vector<size_t> DecoderInputs::named(std::string_view name) const {
  const auto exact = std::ranges::find(outputs, name, &Declared::name);
  if (exact != outputs.end()) return {static_cast<size_t>(exact - outputs.begin())};
  const size_t space = name.find(' ');
  const std::string pattern(name.substr(0, space));
  std::vector<size_t> found;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (pattern != fmt::format("#{}", i + 1) && !is_name_like(outputs[i].name, pattern)) continue;
    if (space == std::string_view::npos ||
        is_shape_like(outputs[i].type.shape, std::string(trimmed(name.substr(space)))))
      found.push_back(i);
  }
  return found;
}

bool DecoderInputs::is_claimed(size_t output) const {
  return std::ranges::count(claimed, output) + std::ranges::count(state, output) > 0;
}

size_t DecoderInputs::any_output(std::string_view name) const {
  const std::vector<size_t> found = named(name);
  for (const size_t position : found) {
    if (found.size() == 1 || !is_claimed(position)) return claimed.emplace_back(position);
  }
  throw Misfit(fmt::format("the model has no {}output \"{}\"", found.empty() ? "" : "further ", name));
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

Edges edges_of(BoxFormat format, Keypoint unit, const std::array<float, 4>& box) {
  const float a = box[0] * unit.x;
  const float b = box[1] * unit.y;
  const float c = box[2] * unit.x;
  const float d = box[3] * unit.y;
  if (format == BoxFormat::cxcywh) return Edges::around(a, b, c, d);
  return format == BoxFormat::xywh ? Edges{a, b, a + c, b + d} : Edges{a, b, c, d};
}

}  // namespace sluice
