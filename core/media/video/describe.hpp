#pragma once

#include <string>
#include <vector>

#include "core/media/results/findings.hpp"
#include "core/runtime/model.hpp"

namespace sluice {

/// How a model is run on video or audio.
struct DescribedModel {
  Specialisation inputs;                 ///< what the elements compile it for
  std::string toml;                      ///< the description in force, as a file that gives the same
  std::vector<std::string> assumptions;  ///< where that came from, and what was assumed
  bool audio = false;
  std::vector<std::string> warnings;  ///< why its results on video may be wrong
};

/// Finds the model's description and checks that it fits; fails as Analyser would.
/// The model is run on `device` if only its values can tell its family.
DescribedModel describe_model(const Model& model, const Reading& reading,
                              const std::shared_ptr<Device>& device);

}  // namespace sluice
