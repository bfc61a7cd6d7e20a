#pragma once

#include <mutex>
#include <optional>

#include "core/media/changes/agreement.hpp"
#include "core/runtime/scheduler.hpp"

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

/// For an analyser with a change-aware executable. A run with a state computes what changed, and one without
/// is dense. `threads` is as in RunOptions.
Workload change_workload(const Analyser& analyser, int threads = 0);

/// Steers one stream's change-aware inference: where to be strict, when to check by computing everything
/// afresh, and when dense runs are cheaper.
class ChangeWatch {
 public:
  struct Outcome {
    Tensors outputs;
    std::optional<Findings> findings;  ///< if the watch had to decode them anyway
  };

  ChangeWatch(std::shared_ptr<const Analyser> analyser, ChangeTolerance tolerance);

  /// Whether the next picture, number `view` of its frame, is to have a plain dense run.
  bool goes_dense(StreamState& state, size_t view, const Sampling& picture);
  /// If not, this runs it, on a request of `change_workload`. `recomputed`
  /// gets the share of the work that was done at each place, out of 255. One call at a time.
  Outcome run(const Engine::Run& request, StreamState& state, size_t view, const Sampling& picture,
              Mask& recomputed);

  /// Thread-safe.
  [[nodiscard]] ChangeStatistics statistics() const;

 private:
  struct View;
  struct Views;

  /// A mean that forgets.
  struct Recent {
    double sum = 0;
    double weight = 0;
  };

  View& view_of(StreamState& state, size_t number);
  void judge(View& view, const Agreement& agreement);
  void account(double work, const Agreement* check);

  std::shared_ptr<const Analyser> analyser_;
  bool automatic_;
  float ceiling_;

  mutable std::mutex mutex_;
  float tolerance_;
  Recent agreement_;
  Recent work_;
  uint64_t checks_ = 0;
};

}  // namespace sluice
