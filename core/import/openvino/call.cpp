#include "core/import/openvino/call.hpp"

#include "core/import/known.hpp"

namespace sluice::openvino {

Expr Call::operator[](size_t index) const {
  require(index < inputs_.size(), "input {} is missing", index);
  return inputs_[index];
}

Tensor Call::fixed(size_t index) const {
  Tensor value = importing::required_value((*this)[index]);
  require(static_cast<bool>(value), "input {} is computed from the data, which is not supported", index);
  return value;
}

int64_t Call::fixed_integer(size_t index) const { return fixed(index).reshaped({}).to_ints()[0]; }
float Call::fixed_number(size_t index) const { return fixed(index).reshaped({}).to_floats()[0]; }

Shape Call::fixed_shape(size_t index) const {
  require((*this)[index].is_static(), "the sizes of input {} depend on the data, which is not supported here",
          index);
  return inputs_[index].shape();
}

}  // namespace sluice::openvino
