#include "core/graph/ops/narrow.hpp"

#include "core/graph/ops/support.hpp"

namespace sluice::ops {

Types NarrowConv::infer(Operands operands) const {
  require(operands.size() >= kFirstExtra, "NarrowConv needs data, weights, a bias, scales and padding");
  const Element data = operands[0].type.element;
  const Element weights = operands[1].type.element;
  const bool is_narrow = data == Element::u8 || data == Element::bf16 || data == Element::f16;
  require(is_narrow && (weights == Element::f32 || weights == (data == Element::u8 ? Element::i8 : data)),
          "NarrowConv does not take {} data with {} weights", name_of(data), name_of(weights));
  require(operands[kScales].type == operands[2].type, "the scales do not match the bias");
  require(operands[kPadding].type == Type{Element::u8, {}}, "the padding is not one u8");
  const std::vector<Operand> wide{
      {{Element::f32, operands[0].type.shape}}, {{Element::f32, operands[1].type.shape}}, operands[2]};
  require(conv.epilogue.empty(), "NarrowConv has a chain in the place of an epilogue");
  return {chain.result_type(conv.infer(wide)[0], operands.subspan(kFirstExtra))};
}

void NarrowConv::evaluate(Tensors inputs, Tensors outputs) const {
  const Shape& shape = outputs[0].shape();
  if (outputs[0].count() == 0) return;
  // A Conv pads with zeros, so the padding's value is taken off the data and comes back as a bias.
  const double padding = inputs[0].element() == Element::u8 ? inputs[kPadding].as<uint8_t>()[0] : 0;
  const Tensor data = inputs[0].cast(Element::f64);
  for (double& value : data.as<double>()) value -= padding;
  const Tensor weights = inputs[1].cast(Element::f64);
  const Tensor starts({Element::f64, {shape[1]}});
  const int64_t filter = weights.count() / shape[1];
  for (int64_t i = 0; padding != 0 && i < weights.count(); ++i)
    starts.as<double>()[i / filter] += padding * weights.as<double>()[i];
  const Tensor sums({Element::f64, shape});
  conv.evaluate(std::array{data, weights, starts}, {&sums, 1});

  const AroundAxis around(shape, 1);
  const std::span<const float> bias = inputs[2].as<float>();
  const std::span<const float> scales = inputs[kScales].as<float>();
  for (int64_t i = 0; double& sum : sums.as<double>()) {
    const int64_t channel = i++ / around.inner % around.size;
    sum = sum * scales[channel] + bias[channel];
  }
  convert(chain.apply(sums.cast(Element::f32), inputs.subspan(kFirstExtra)), outputs[0]);
}

Region NarrowConv::input_region(Operands operands, size_t operand, const Region& output) const {
  return operand == kScales ? Region{output[1]} : conv.input_region(operands, operand, output);
}

const Conv* conv_of(const Op& op) {
  const auto* narrow = op.as<NarrowConv>();
  return narrow != nullptr ? &narrow->conv : op.as<Conv>();
}

}  // namespace sluice::ops
