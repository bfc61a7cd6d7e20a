#pragma once

#include <span>

#include "core/media/changes/change_watch.hpp"
#include "core/runtime/job.hpp"

namespace sluice {

/// Change-aware inference on the pictures of one frame. Each gets a run that computes what changed, perhaps a
/// second that revisits some cells, and now and then a check that computes everything. Pictures whose scene
/// is too busy for that get dense runs, which come last so that the next frame need not wait for them.
class ChangeJob final : public Job {
 public:
  /// The pictures outlive the job.
  ChangeJob(std::shared_ptr<ChangeWatch> watch, std::span<const Sampling> pictures);

  std::vector<ModelRun> next_runs(const Engine& engine, StreamState& state) override;
  void decode(const ModelRun& run, Tensors outputs, int row) override;

  // For each picture, once the job is done.

  std::vector<Findings> findings;
  std::vector<Mask> recomputed;  ///< the share of the work that was done at each place, out of 255

 private:
  enum class Step : uint8_t { changes, revisit, check };

  void take_changes(ChangeWatch::View& view, Tensors outputs);
  void take_revisit(ChangeWatch::View& view, Tensors outputs);
  void settle(ChangeWatch::View& view);
  void take_check(ChangeWatch::View& view, Tensors outputs);
  void advance();

  std::shared_ptr<ChangeWatch> watch_;
  const Analyser& analyser_;
  std::span<const Sampling> pictures_;
  std::vector<ModelRun> dense_;

  // Of the picture that is being run.
  size_t current_ = 0;
  Step step_ = Step::changes;
  bool checks_ = false;
  bool surveyed_ = false;  // its findings still hold weak detections
  double work_ = 0;
  double cost_ = 0;
};

}  // namespace sluice
