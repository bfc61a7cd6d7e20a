#pragma once

#include "core/compiler/quantise/calibration.hpp"

namespace sluice {

/// Gathers the ranges of a model's layers.
class Calibrator {
 public:
  explicit Calibrator(const Graph& imported);

  /// The model with other outputs, which are what `observe` takes.
  [[nodiscard]] const Graph& probe() const { return probe_; }
  void observe(Tensors outputs);
  /// Of a black or a white picture. It widens the ranges of the layers that see the picture itself, so that
  /// they hold any.
  void observe_extreme(Tensors outputs);
  /// Fails if a value was not finite.
  [[nodiscard]] Calibration finish() const;

 private:
  Graph probe_;
  Calibration layers_;
  std::vector<bool> is_first_;
  int runs_ = 0;
};

}  // namespace sluice
