#pragma once

#include "core/graph/ops/expr.hpp"

namespace sluice::importing {

/// What a converter returns: one value or several.
struct Results {
  Results(ops::Expr value) : values{value} {}          // NOLINT(google-explicit-constructor)
  Results(ops::Exprs all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  ops::Exprs values;
};

}  // namespace sluice::importing
