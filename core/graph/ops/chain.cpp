#include "core/graph/ops/chain.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

size_t extras_of(const ChainStep& step) {
  return step.kind == StepKind::add_product ? 2 : step.kind == StepKind::combine ? 1 : 0;
}

/// A copy in f32, with `function` applied to each element.
Tensor mapped(const Tensor& tensor, auto function) {
  std::vector<float> values = tensor.to_floats();
  std::ranges::transform(values, values.begin(), function);
  return Tensor::floats(tensor.shape(), values);
}

Tensor decoded(const Tensor& tensor, const ChainStep& step) {
  return mapped(tensor, [&](float x) { return (x - static_cast<float>(step.zero)) * step.scale; });
}

Tensor converted(const Tensor& x, const ChainStep& step) {
  if (x.element() == Element::u8) return decoded(x, step);
  if (step.to != Element::u8) return x.cast(step.to);
  const auto level = [&](float value) {
    const float rounded = std::nearbyint(value * step.scale) + static_cast<float>(step.zero);
    return rounded > 0 ? std::min<float>(rounded, UINT8_MAX) : 0;
  };
  return mapped(x, level).cast(Element::u8);
}

Tensor combined(BinaryKind kind, const Tensor& a, const Tensor& b) {
  return Op(Binary{kind}).run(std::array{a, b}).front();
}

Tensor after_step(const ChainStep& step, const Tensor& x, Tensors extras) {
  switch (step.kind) {
    case StepKind::convert: return converted(x, step);
    case StepKind::affine: return mapped(x, [&](float value) { return value * step.scale + step.shift; });
    case StepKind::unary: return Op(step.unary).run({&x, 1}).front();
    case StepKind::combine: return combined(step.combine.kind, x, decoded(extras[0], step));
    case StepKind::add_product:
      return combined(BinaryKind::add, x,
                      combined(BinaryKind::mul, decoded(extras[0], step), extras[1].cast(Element::f32)));
    default:
      return mapped(x, [&](float level) { return step.table[static_cast<size_t>(level)]; }).cast(Element::u8);
  }
}

}  // namespace

size_t Chain::extra_operands() const {
  size_t count = 0;
  for (const ChainStep& step : steps) count += extras_of(step);
  return count;
}

Type Chain::result_type(Type data, Operands extras) const {
  require(extras.size() == extra_operands(), "the chain does not take {} extra operands", extras.size());
  require(is_chain_element(data.element) && data.is_static(), "a chain does not take {}", to_string(data));
  for (const Operand& extra : extras) {
    require(is_chain_element(extra.type.element) && extra.type.is_static() &&
                broadcasts_to(extra.type.shape, data.shape),
            "{} does not fit a chain on {}", to_string(extra.type), to_string(data));
  }
  for (const ChainStep& step : steps) {
    if (step.kind == StepKind::convert) {
      require(is_chain_element(step.to) && (step.to == Element::f32) != (data.element == Element::f32),
              "a chain does not convert {} to {}", name_of(data.element), name_of(step.to));
      data.element = step.to;
    } else if (step.kind == StepKind::lookup) {
      require(data.element == Element::u8 && step.table.size() == kLevels, "a table maps every u8 to a u8");
    } else {
      require(data.element == Element::f32, "a chain computes in f32, not in {}", name_of(data.element));
      const std::vector<Operand> two{{data}, {data}};
      require(step.kind != StepKind::combine || step.combine.infer(two)[0] == data,
              "a step of a chain changes the type");
      if (step.kind == StepKind::unary) static_cast<void>(step.unary.infer({two.data(), 1}));
    }
  }
  return data;
}

Tensor Chain::apply(Tensor data, Tensors extras) const {
  for (const ChainStep& step : steps) {
    data = after_step(step, data, extras);
    extras = extras.subspan(extras_of(step));
  }
  return data;
}

Types Chain::infer(Operands operands) const {
  require(!operands.empty(), "Chain needs data");
  return {result_type(operands[0].type, operands.subspan(1))};
}

void Chain::evaluate(Tensors inputs, Tensors outputs) const {
  convert(apply(inputs[0], inputs.subspan(1)), outputs[0]);
}

}  // namespace sluice::ops
