#pragma once

#include "core/graph/ops/expr.hpp"

// What an import can find out about values that are not constants.

namespace sluice::importing {

/// Throws NeedsValues if binding small integer inputs of the model would make `value` a constant. It is for
/// values that could also be computed at run time, but more slowly.
void specialise_on(ops::Expr value);

/// The value's data. Throws NeedsValues if binding small inputs would give that; else gives an empty tensor.
Tensor required_value(ops::Expr value);

/// The elements of a short vector of integers that are the same on every run, such as the static sizes in a
/// shape. Fails if it is not such a vector.
std::vector<std::optional<int64_t>> known_elements(ops::Expr vector);

/// A constant if `value` is a short vector whose elements are all known; else `value`.
ops::Expr fold_known(ops::Expr value);

}  // namespace sluice::importing
