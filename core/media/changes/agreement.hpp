#pragma once

#include "core/media/results/findings.hpp"

namespace sluice {

/// How far two runs on the same pictures say the same. Each of these counts 1: a detection of 0.5 or more on
/// either side, which agrees if the other has its label at 0.2 or more with IoU over 0.7; a label or text,
/// which must be equal; and a mask, vector or tensor, which agrees in part.
struct Agreement {
  static constexpr float kLeastScore = 0.2F;

  double agreed = 0;
  double total = 0;
  float widest_gap = 0;  ///< between the scores of detections that agree

  [[nodiscard]] double share() const { return total > 0 ? agreed / total : 1; }
  void add(const Findings& one, const Findings& other);
};

}  // namespace sluice
