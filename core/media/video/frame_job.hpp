#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/media/results/findings.hpp"
#include "core/media/video/tiles.hpp"
#include "core/runtime/job.hpp"

namespace sluice {

class Analyser;
class ChangeJob;
class ChangeWatch;
class ObjectFilter;

/// What a model is shown of each frame.
struct Subjects {
  std::vector<std::string> classes;  ///< labels or numbers of the objects to show; empty for the whole frame
  Tiling tiling;
  uint64_t interval = 1;                       ///< frames between runs on one track; 0 runs once for each
  std::shared_ptr<const ObjectFilter> filter;  ///< of the objects that are found; may be null
};

/// The last findings for a track, and the box that they were found in.
struct TrackMemory {
  Findings findings;
  Box box;
};

/// One model's work on one frame: the pictures to run, and how their findings join the frame's results.
class FrameJob : public Job {
 public:
  struct Outcome {
    FrameResults results;
    std::optional<std::vector<Mask>> alphas;  ///< of the subjects, if the model was asked for them
    bool non_finite = false;
  };
  /// Told of objects before they are added. The parent is null for the frame.
  using OnObjects = std::function<void(std::span<const Object> objects, const Object* parent)>;

  std::vector<ModelRun> next_runs(const Engine& engine, StreamState& state) override;
  void decode(const ModelRun& run, Tensors outputs, int row) override;

  /// Once every picture is decoded. One stream's jobs must be finished one at a time, in order.
  Outcome finish(const OnObjects& on_objects);

 private:
  friend class FramePlanner;

  struct Subject {
    Object* object = nullptr;  ///< in `results_`; null for the frame
    size_t first_picture = 0;
    size_t pictures = 0;  ///< none if the memory is to be used
    std::shared_ptr<TrackMemory> memory;
  };

  Findings findings_for(const Subject& subject);

  std::shared_ptr<const Analyser> analyser_;
  std::shared_ptr<ChangeJob> changes_;  ///< makes the runs, if inference is change-aware
  FrameResults results_;
  int stage_ = kNoStage;
  std::shared_ptr<const ObjectFilter> filter_;
  Rect first_frame_;
  std::vector<Subject> subjects_;  ///< a parent comes before its children
  std::vector<Sampling> pictures_;
  std::vector<Findings> found_;  ///< for each picture that has been given a run
};

/// Decides, frame after frame of one stream, what a model runs on and what is reused. It runs ahead of the
/// jobs that it fills, and shares nothing with them that both change.
class FramePlanner {
 public:
  /// With a `watch`, inference is change-aware.
  FramePlanner(std::shared_ptr<const Analyser> analyser, Subjects subjects,
               std::shared_ptr<ChangeWatch> watch = nullptr, std::string name = {});

  [[nodiscard]] const Stage& stage() const { return stage_; }
  [[nodiscard]] bool runs_on_objects() const { return !subjects_.classes.empty(); }

  /// Fills a new job. `earlier` is what is known of the frame so far. Without a `frame` nothing is run: the
  /// stage is marked as skipped, and tracks get their last findings.
  void plan(FrameJob& job, FrameResults earlier, const Frame* frame);
  /// For when track numbers start anew.
  void forget_tracks() { tracks_.clear(); }
  /// For a new stream: sizes in pixels are then of its first frame.
  void forget_size() { first_frame_ = {}; }

 private:
  struct Track {
    std::shared_ptr<TrackMemory> memory;
    uint64_t run = 0;  ///< the last frame on which the model ran on it
    uint64_t seen = 0;
  };

  [[nodiscard]] bool has_all_subjects(const FrameJob& job) const;
  void choose(FrameJob& job, std::vector<Object>& objects, const Frame* frame);
  void show(FrameJob& job, FrameJob::Subject subject, const Frame& frame, const Rect& region) const;

  std::shared_ptr<const Analyser> analyser_;
  Subjects subjects_;
  std::shared_ptr<ChangeWatch> watch_;
  Stage stage_;
  std::unordered_map<uint64_t, Track> tracks_;
  uint64_t frames_ = 0;
  Rect first_frame_;  ///< its size
};

}  // namespace sluice
