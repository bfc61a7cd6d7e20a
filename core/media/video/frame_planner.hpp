#pragma once

#include <map>
#include <unordered_map>

#include "core/media/video/frame_job.hpp"

namespace sluice {

class ChangeWatch;

/// Decides, frame after frame of one stream, what a model runs on and what is reused. It runs ahead of the
/// jobs that it fills, and shares nothing with them that both change.
class FramePlanner {
 public:
  /// With a `watch`, inference is change-aware.
  FramePlanner(std::shared_ptr<const Analyser> analyser, Subjects subjects,
               std::shared_ptr<ChangeWatch> watch = nullptr, std::string name = {});

  [[nodiscard]] const Stage& stage() const { return stage_; }
  [[nodiscard]] const Analyser& analyser() const { return *analyser_; }
  [[nodiscard]] const Subjects& subjects() const { return *subjects_; }
  [[nodiscard]] bool runs_on_objects() const { return !subjects_->classes.empty(); }
  /// It must be given every frame before that is planned, and says whether the model can run there.
  [[nodiscard]] ClipWindow& window() { return window_; }

  /// Fills a new job. `earlier` is what is known of the frame so far. Without a `frame` nothing is run: the
  /// stage is marked as skipped, and tracks get their last findings.
  void plan(FrameJob& job, FrameResults earlier, const Frame* frame);
  /// For when track numbers start anew.
  void forget_tracks();
  /// For a new stream: sizes in pixels are then of its first frame.
  void forget_size() { first_frame_ = {}; }

 private:
  struct Track {
    std::shared_ptr<TrackMemory> memory;
    uint64_t run = 0;  ///< the last frame on which the model ran on it
    uint64_t seen = 0;
  };

  /// A track, then for each step down to an object inside it that has none: its place among its siblings, and
  /// their number. So a plate is followed along with its car.
  using Lineage = std::vector<uint64_t>;

  struct KeptHistory {
    std::shared_ptr<TrackHistory> history;
    uint64_t used = 0;
  };

  [[nodiscard]] bool has_all_subjects(const FrameJob& job) const;
  [[nodiscard]] bool is_wanted(const Object& object) const;
  void choose(FrameJob& job, std::vector<Object>& objects, const Frame* frame, const Lineage& parent);
  void consider(FrameJob& job, Object& object, const Frame* frame, const Lineage& lineage);
  /// False if the subject cannot be shown.
  bool show(FrameJob& job, FrameJob::Subject subject, const Frame& frame, const Rect& region) const;
  void warn(FrameJob& job, std::string warning) const;

  std::shared_ptr<const Analyser> analyser_;
  std::shared_ptr<const Subjects> subjects_;
  std::shared_ptr<ChangeWatch> watch_;
  Stage stage_;
  ClipWindow window_;
  bool keeps_histories_;
  std::unordered_map<uint64_t, Track> tracks_;
  std::map<Lineage, KeptHistory> histories_;
  uint64_t frames_ = 0;
  Rect first_frame_;  ///< its size
};

}  // namespace sluice
