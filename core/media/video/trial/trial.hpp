#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/frame/frame.hpp"
#include "core/media/results/findings.hpp"
#include "core/runtime/model.hpp"

namespace sluice {

struct RankedDescription {
  double score = 0;     ///< see `plausibility`
  std::string input;    ///< in a few words
  std::string outputs;  ///< likewise
  std::string toml;
};

struct Trial {
  int tried = 0;
  /// The best first. Empty if no description gave a result that moves with the picture.
  std::vector<RankedDescription> ranking;
  std::string kept;  ///< the user's own description, whose keys all of these have; empty if there is none
};

/// Runs a model on upright pictures under each likely description, and ranks those by their results. What the
/// model's metadata or the user's description settles is not varied. Of `reading`, the description and the
/// input size count.
Trial try_descriptions(const Model& model, const Reading& reading, const std::shared_ptr<Device>& device,
                       std::span<const Frame> pictures);

}  // namespace sluice
