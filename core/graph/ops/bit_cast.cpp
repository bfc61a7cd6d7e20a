#include "core/graph/ops/bit_cast.hpp"

#include "core/graph/ops/support.hpp"

namespace sluice::ops {

Types BitCast::infer(Operands operands) const {
  require_operands(operands, 1);
  const Type& data = operands[0].type;
  require(size_of(data.element) == size_of(to), "{} and {} differ in size", name_of(data.element),
          name_of(to));
  return {{to, data.shape}};
}

void BitCast::evaluate(Tensors inputs, Tensors outputs) const {
  convert(Tensor::borrow({to == Element::boolean ? Element::u8 : to, inputs[0].shape()}, inputs[0].data()),
          outputs[0]);
}

}  // namespace sluice::ops
