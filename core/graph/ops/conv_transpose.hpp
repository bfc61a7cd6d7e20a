#pragma once

#include "core/graph/graph.hpp"
#include "core/graph/ops/spatial.hpp"

namespace sluice::ops {

/// Each input position adds its weighted window to the result, `strides` apart. The window's pads are cropped
/// from the result. Operands: data, weights [in, out / groups, window...], bias [out].
struct ConvTranspose {
  static constexpr std::string_view kName = "ConvTranspose";
  Window window;
  int64_t groups = 1;
  Ints extra;  ///< per spatial axis, positions added at the end

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
  std::optional<Values> decompose(Graph& graph, const Values& inputs) const;
};

}  // namespace sluice::ops
