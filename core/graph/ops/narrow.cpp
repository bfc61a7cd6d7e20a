#include "core/graph/ops/narrow.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/ops/support.hpp"

namespace sluice::ops {

Types NarrowConv::infer(Operands operands) const {
  require(operands.size() >= 4, "NarrowConv needs data, weights, a bias and scales");
  const Element data = operands[0].type.element;
  const Element weights = operands[1].type.element;
  const bool integers = data == Element::u8 && (weights == Element::i8 || weights == Element::f32);
  require(integers || (data == Element::bf16 && weights == Element::bf16 && zero == 0 && !result_zero),
          "NarrowConv does not take {} data with {} weights", name_of(data), name_of(weights));
  require(operands[3].type == operands[2].type, "the scales do not match the bias");
  std::vector<Operand> wide{
      {{Element::f32, operands[0].type.shape}}, {{Element::f32, operands[1].type.shape}}, operands[2]};
  wide.insert(wide.end(), operands.begin() + 4, operands.end());
  Types results = conv.infer(wide);
  if (result_zero) results[0].element = Element::u8;
  return results;
}

void NarrowConv::evaluate(Tensors inputs, Tensors outputs) const {
  const Shape& shape = outputs[0].shape();
  const Tensor data = inputs[0].cast(Element::f64);
  for (double& value : data.as<double>()) value -= zero;
  const Tensor sums({Element::f64, shape});
  Conv{conv.window, conv.groups}.evaluate(
      std::array{data, inputs[1].cast(Element::f64), Tensor({Element::f64, {shape[1]}})}, {&sums, 1});

  const Tensor result({Element::f32, shape});
  const AroundAxis around(shape, 1);
  const std::span<const double> sum = sums.as<double>();
  const std::span<const float> bias = inputs[2].as<float>();
  const std::span<const float> scales = inputs[3].as<float>();
  const std::span<float> values = result.as<float>();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t channel = i / around.inner % around.size;
    values[i] = static_cast<float>(sum[i] * scales[channel] + bias[channel]);
  }
  apply_epilogue(conv.epilogue, inputs.subspan(4), result);
  if (result_zero) {
    for (float& value : values) value = std::clamp<float>(std::nearbyint(value) + *result_zero, 0, UINT8_MAX);
  }
  convert(result, outputs[0]);
}

Region NarrowConv::input_region(Operands operands, size_t operand, const Region& output) const {
  constexpr size_t kScales = 3;  // the one operand that a Conv lacks
  return operand == kScales ? Region{output[1]} : conv.input_region(operands, operand, output);
}

const Conv* conv_of(const Op& op) {
  const auto* narrow = op.as<NarrowConv>();
  return narrow != nullptr ? &narrow->conv : op.as<Conv>();
}

Types Lookup::infer(Operands operands) const {
  require_operands(operands, 1);
  require(operands[0].type.element == Element::u8, "Lookup takes u8");
  return {operands[0].type};
}

void Lookup::evaluate(Tensors inputs, Tensors outputs) const {
  std::ranges::transform(inputs[0].as<uint8_t>(), outputs[0].as<uint8_t>().begin(),
                         [&](uint8_t value) { return table[value]; });
}

}  // namespace sluice::ops
