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
};
using Calibration = std::vector<LayerRanges>;

/// Gathers ranges. The layers are the dense convolutions but the first, which sees the picture itself.
class Calibrator {
 public:
  explicit Calibrator(const Graph& imported);

  /// The model with other outputs, which are what `observe` takes.
  [[nodiscard]] const Graph& probe() const { return probe_; }
  void observe(Tensors outputs);
  /// Fails if there is no layer to quantise, or if a value was not finite.
  [[nodiscard]] Calibration finish() const;

 private:
  Graph probe_;
  Calibration layers_;
  int runs_ = 0;
};

/// A layer that the calibration does not name, or does not fit, stays as it is.
Graph apply_calibration(const Graph& imported, const Calibration& calibration);

}  // namespace sluice
