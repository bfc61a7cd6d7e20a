#pragma once

#include "core/graph/op.hpp"

namespace sluice::ops {

/// The same bytes as another element type of equal size. Any byte but 0 becomes true.
struct BitCast {
  static constexpr std::string_view kName = "BitCast";
  Element to{};

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

}  // namespace sluice::ops
