#pragma once

#include <deque>
#include <mutex>
#include <optional>

#include "core/media/changes/agreement.hpp"
#include "core/media/changes/dense_fallback.hpp"
#include "core/media/changes/tolerance_map.hpp"
#include "core/runtime/stream_state.hpp"

namespace sluice {

class Analyser;

struct ChangeTolerance {
  bool automatic = false;
  float value = 0;

  /// From `auto` or a number from 0 to 1; nothing for `off` or an empty text. Fails on any other.
  static std::optional<ChangeTolerance> parse(std::string_view text);
};

/// Means in which the last thousand pictures or so count most.
struct ChangeStatistics {
  double agreement = 1;  ///< with the dense runs that checked it
  double work = 1;       ///< the arithmetic done, checks included, as a share of dense inference's
  double tolerance = 0;  ///< now
  uint64_t checks = 0;
};

/// What one stream's ChangeJobs keep between them: where to be strict, when to check by computing everything
/// afresh, and when dense runs are cheaper. All but `statistics` is for the job whose turn it is.
class ChangeWatch {
 public:
  /// The whole frame, or one tile of it.
  class View {
   public:
    /// Asked once a picture, after its first run.
    bool is_check_due();

    StreamState state;
    ToleranceMap tolerances;
    DenseFallback dense_fallback;

   private:
    friend class ChangeWatch;
    static constexpr int kShortestInterval = 6;

    bool drifts();

    std::vector<float> motion_;         // of each cell, summed since the last check
    int interval_ = kShortestInterval;  // between checks, in frames
    int unchecked_ = 0;
  };

  /// The analyser has a change-aware executable.
  ChangeWatch(std::shared_ptr<const Analyser> analyser, ChangeTolerance tolerance);

  [[nodiscard]] const Analyser& analyser() const { return *analyser_; }
  [[nodiscard]] float tolerance() const { return tolerance_; }
  /// Whether the tolerance is lower around the objects that are found.
  [[nodiscard]] bool follows_objects() const;

  View& view(size_t number);
  /// Forgets all pictures so far.
  void restart() { views_.clear(); }

  /// For a picture that took this share of dense inference's arithmetic.
  void count(double work) { account(work, std::nullopt); }
  /// The same for one that was checked. Adapts the tolerance, and the time to the next check.
  void record_check(View& view, double work, const Agreement& agreement);

  /// Thread-safe.
  [[nodiscard]] ChangeStatistics statistics() const;

 private:
  /// An exponential moving average.
  struct MovingMean {
    double sum = 0;
    double weight = 0;
  };

  void account(double work, const std::optional<Agreement>& check);

  std::shared_ptr<const Analyser> analyser_;
  bool automatic_;
  float ceiling_;
  std::deque<View> views_;

  mutable std::mutex mutex_;
  float tolerance_;
  MovingMean agreement_;
  MovingMean work_;
  uint64_t checks_ = 0;
};

}  // namespace sluice
