#include "core/import/call.hpp"

#include "core/base/error.hpp"
#include "core/import/known.hpp"

namespace sluice::importing {

ops::Expr Call::operator[](size_t index) const {
  require(static_cast<bool>(optional(index)), "input {} is missing", index);
  return inputs_[index];
}

Tensor Call::const_tensor(size_t index) const {
  Tensor value = required_value((*this)[index]);
  require(static_cast<bool>(value), "input {} is computed from the data, which is not supported", index);
  return value;
}

Shape Call::const_shape(size_t index) const {
  Shape shape = const_ints(index);
  require(shape.size() <= kMaxRank, "input {} has {} sizes; the limit is {}", index, shape.size(), kMaxRank);
  static_cast<void>(element_count(shape));  // refuses negative and absurd sizes
  return shape;
}

Tensor Call::one_number(size_t index) const {
  Tensor value = const_tensor(index);
  require(value.count() == 1, "input {} must be one number", index);
  return value;
}

}  // namespace sluice::importing
