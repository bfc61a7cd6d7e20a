#pragma once

#include "core/frame/frame.hpp"
#include "core/media/results/results.hpp"
#include "core/runtime/changes.hpp"

namespace sluice {

/// Decides where a change-aware detector gets a lower tolerance: around objects that move, and most of all
/// around those whose label or score is unsteady, since there a small error changes the result. While the
/// stream has work to spare, every moving object with a low score gets the lowest tolerance too.
class ToleranceMap {
 public:
  /// It needs objects down to this score, to tell one that emerges from one that was always faintly there.
  static constexpr float kLeastScore = 0.05F;

  /// After a run that found `objects`, on a model with so many columns of cells. Sets the tolerance scale for
  /// the runs that follow. True if it also asks for some cells to be revisited, in this same picture.
  bool update(const std::vector<Object>& objects, const Sampling& picture, int columns, Changes& changes);
  /// With what the revisit found.
  void correct(const std::vector<Object>& objects);
  /// With what each picture took, as a share of dense inference's arithmetic.
  void spend(double work);

 private:
  [[nodiscard]] bool is_steady(const Object& object) const;

  std::vector<Detection> last_;
  double budget_ = 0;  // the work saved so far, in dense runs; negative if the scene is busy
  // For each cell, how many more runs it counts as moving, and as near an unsteady object.
  std::vector<int> moving_;
  std::vector<int> unsteady_;
};

}  // namespace sluice
