#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "core/media/results/geometry.hpp"

namespace sluice {

struct Candidate {
  Edges edges;
  float score = 0;
  int class_id = 0;
  int64_t row = 0;    ///< where the decoder found it
  float radians = 0;  ///< of a rotated box: how far `edges` is turned clockwise about its centre
};

/// Collects what a decoder finds in one picture. Nothing that is not finite gets in.
class Candidates {
 public:
  /// Only this many, the best, enter suppression, whose cost grows with the square of their number.
  static constexpr size_t kLimit = 4096;

  /// `wanted` outlives this. It has a flag for each class, or is empty to keep all.
  Candidates(float threshold, const std::vector<bool>& wanted) : threshold_(threshold), wanted_(&wanted) {}

  [[nodiscard]] float threshold() const { return threshold_; }
  [[nodiscard]] bool saw_non_finite() const { return saw_non_finite_; }

  /// Whether the value is finite; remembers if not.
  bool check(float value) {
    if (std::isfinite(value)) return true;
    saw_non_finite_ = true;
    return false;
  }
  bool check(std::span<const Keypoint> points);
  /// Whether a score, or a bound on it, reaches the threshold.
  bool passes(float score) { return check(score) && score >= threshold_; }
  /// For a candidate whose score passes.
  void add(Candidate candidate);
  /// For a decoder that cannot be asked for keypoints later, and so numbers no rows itself.
  void add(Candidate candidate, std::vector<Keypoint> keypoints);
  /// Those that it was added with.
  [[nodiscard]] std::span<const Keypoint> keypoints_of(const Candidate& candidate) const {
    return keypoints_.empty() ? std::span<const Keypoint>() : keypoints_[static_cast<size_t>(candidate.row)];
  }

  /// Of those that score under `bound`, keeps only the best few. Some models give every anchor a faint score.
  void thin_below(float bound);

  /// The best `kLimit`, by falling score.
  [[nodiscard]] std::vector<Candidate> ranked();

 private:
  void keep_best(size_t count = kLimit);

  float threshold_;
  const std::vector<bool>* wanted_;
  std::vector<Candidate> found_;
  std::vector<std::vector<Keypoint>> keypoints_;  ///< by row
  bool saw_non_finite_ = false;
};

}  // namespace sluice
