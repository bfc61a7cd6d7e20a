#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/media/decoders/candidates.hpp"
#include "core/media/descriptions/description.hpp"

namespace sluice {

/// The candidates that make one object.
struct Cluster {
  using KeypointsOf = std::function<std::vector<Keypoint>(const Candidate&)>;

  Candidate best;
  std::vector<Candidate> others;  ///< only weighted suppression keeps any

  /// The mean of all, weighted by score.
  [[nodiscard]] Edges edges() const;
  /// The same, of those that have as many points as the best.
  [[nodiscard]] std::vector<Keypoint> keypoints(const KeypointsOf& keypoints_of) const;
};

/// Non-maximum suppression (NMS), by "detect.suppression" and "detect.suppression-scope". Immutable.
class Suppression {
 public:
  Suppression(Description& description, float iou_threshold, bool rotated);

  /// Both lists are by falling score.
  [[nodiscard]] std::vector<Cluster> apply(std::span<const Candidate> ranked) const;

 private:
  enum class Kind : uint8_t { greedy, weighted, none };

  [[nodiscard]] std::vector<Cluster> apply_rotated(std::span<const Candidate> ranked) const;
  [[nodiscard]] bool compete(const Candidate& a, const Candidate& b) const {
    return across_classes_ || a.class_id == b.class_id;
  }

  Kind kind_;
  bool across_classes_;
  bool rotated_;
  float iou_threshold_;
};

}  // namespace sluice
