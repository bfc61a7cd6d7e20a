#pragma once

#include <map>

#include "devices/lowpower/passes/scales.hpp"

namespace sluice::lowpower {

struct Converted {
  Graph graph;
  /// Why nodes stayed as they were, by their label and op.
  std::map<std::pair<std::string, std::string>, std::string> refusals;
  std::vector<float> factors;  ///< of the inputs; 0 for one that stays as it is
  double integer_multiplies = 0;
  double table_error = 0;  ///< the largest
};

/// Rewrites the layers in fixed-point ops, with conversions wherever floats meet them. A state whose output
/// is computed in integers is carried as integers. `weights` is i8 or i16.
Converted convert_layers(const Layers& layers, const ValueMap<Scale>& scales,
                         std::span<const StatePorts> state, Element weights);

}  // namespace sluice::lowpower
