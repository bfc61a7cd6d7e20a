#pragma once

#include "devices/lowpower/passes/layers.hpp"

namespace sluice::lowpower {

/// What 16 bits reach, on either side of zero.
inline constexpr double kFullScale = 32768;

/// The largest magnitude among the finite elements.
float finite_peak(const Tensor& tensor);

/// The finest scale that holds `peak`, rounded down to four bits so that a slightly different peak gives the
/// same program.
double scale_for(double peak);

struct Scale {
  double own = 1;       ///< at which the value is computed, or converted from floats
  double shared = 1;    ///< of its group: all values linked to it by data movement or by state
  bool clamps = false;  ///< saturating it is harmless, since its one user saturates too
};

/// Propagates ranges from the inputs and the weights, and narrows them to `peaks` where those are much
/// smaller. `factors` are the scales that inputs must have, or 0.
ValueMap<Scale> choose_scales(const Layers& layers, const ValueMap<float>& peaks,
                              std::span<const float> factors, std::span<const StatePorts> state);

}  // namespace sluice::lowpower
