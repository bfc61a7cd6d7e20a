#pragma once

#include <vector>

#include "core/media/results/results.hpp"
#include "core/media/tracking/classes.hpp"

namespace sluice {

/// A track's label: the one to which the detector has given the most confidence over the track's life.
class LabelVote {
 public:
  struct Candidate {
    ClassName name;
    ClassKey key;
    double votes = 0;
  };

  void add(const std::string& label, int id, const ClassKey& key, float confidence);
  /// Call after each frame's votes. `age` is the track's, in seconds.
  /// `upright` says that its box is taller than wide.
  void count(double age, bool upright);

  /// There must have been a vote.
  [[nodiscard]] const Candidate& winner() const { return candidates_[winner_]; }
  /// Whether the class has a fair share of the votes.
  [[nodiscard]] bool favours(const ClassKey& key) const;
  [[nodiscard]] bool settled() const { return settled_; }
  /// Less sure than `settled`: no odd frame or two can have decided it.
  [[nodiscard]] bool likely() const { return unanimous() || frames_ >= 4; }

 private:
  [[nodiscard]] bool unanimous() const { return candidates_.size() == 1; }

  std::vector<Candidate> candidates_;
  size_t winner_ = 0;
  double total_ = 0;
  uint64_t frames_ = 0;
  bool settled_ = false;
};

}  // namespace sluice
