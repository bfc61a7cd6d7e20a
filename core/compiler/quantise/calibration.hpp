#pragma once

#include "core/graph/graph.hpp"

// Turns a float model into an 8-bit one, given the values that its layers saw on real input. The result is an
// ordinary quantised graph, which any device runs.

namespace sluice {

/// What one convolution's operand held, channel by channel. Saved models store these fields in this order.
struct LayerRanges {
  std::string label;
  uint32_t occurrence = 0;  ///< among the layers of that label
  std::vector<float> low;
  std::vector<float> high;
  std::vector<float> mean;

  /// Whether it has a finite range for each.
  [[nodiscard]] bool fits(int64_t channels) const;
};
using Calibration = std::vector<LayerRanges>;

struct CalibratedLayer {
  const Node* node;
  uint32_t occurrence;
  bool is_first;  ///< it sees the picture itself
};

/// The float convolutions with constant weights, but for those that read a few channels of another's.
std::vector<CalibratedLayer> layers_to_calibrate(const Graph& graph);
/// The values that depend on the result of a convolution or a matrix product.
ValueMap<bool> after_layers(const Graph& graph);

/// A layer that the calibration does not name, or does not fit, stays as it is.
Graph apply_calibration(const Graph& imported, const Calibration& calibration);

}  // namespace sluice
