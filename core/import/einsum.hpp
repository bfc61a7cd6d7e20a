#pragma once

#include "core/graph/ops/expr.hpp"

namespace sluice::importing {

/// NumPy's einsum, as transposes, sums and matrix products. The operands are joined from left to right.
ops::Expr einsum(std::string_view equation, const ops::Exprs& operands);

}  // namespace sluice::importing
