#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/media/gallery/identities.hpp"
#include "core/media/history/clip_window.hpp"
#include "core/media/history/point_smoother.hpp"
#include "core/media/history/text_vote.hpp"
#include "core/media/results/findings.hpp"
#include "core/media/video/tiles.hpp"
#include "core/runtime/job.hpp"

namespace sluice {

class Analyser;
class ChangeJob;
class Gallery;
class ObjectFilter;

/// What a model is shown of each frame, and what is then made of its findings.
struct Subjects {
  std::vector<std::string> classes;  ///< labels or numbers of the objects to show; empty for the whole frame
  Tiling tiling;
  uint64_t interval = 1;                       ///< frames between runs on one track; 0 runs once for each
  std::shared_ptr<const ObjectFilter> filter;  ///< of the objects that are found; may be null
  unsigned vote_half_life = 0;                 ///< in readings of a track's text; 0 for no vote
  float smoothing = 0;                         ///< of a track's keypoints
  std::shared_ptr<Gallery> gallery;            ///< may be null
  Matching matching;

  /// Whether an object's findings depend on the earlier ones of its track.
  [[nodiscard]] bool uses_tracks() const {
    return !classes.empty() && (vote_half_life > 0 || smoothing > 0 || matching.remember.count() > 0);
  }
};

/// The last findings for a track, and the box that they were found in.
struct TrackMemory {
  Findings findings;
  Box box;
};

/// What all the findings along a track have come to.
struct TrackHistory {
  std::map<std::string, TextVote> votes;  ///< by attribute
  PointSmoother points;
  TrackIdentity identity;
};

/// One model's work on one frame: the pictures to run, and how their findings join the frame's results.
class FrameJob : public Job {
 public:
  struct Outcome {
    FrameResults results;
    std::optional<std::vector<Mask>> alphas;  ///< of the subjects, if the model was asked for them
    bool non_finite = false;
    std::vector<std::string> warnings;  ///< each must reach the user
  };
  /// Told of objects before they are added. The parent is null for the frame.
  using OnObjects = std::function<void(std::span<const Object> objects, const Object* parent)>;

  std::vector<ModelRun> next_runs(const Engine& engine, StreamState& state) override;
  void decode(const ModelRun& run, Tensors outputs, int row) override;

  /// Once every picture is decoded. One stream's jobs must be finished one at a time, in order.
  Outcome finish(const OnObjects& on_objects);

  /// A transform's new frame, mapped for writing. The results that come out are in its pixels.
  std::optional<Frame> canvas;
  std::optional<double> seconds;  ///< the frame's time

 private:
  friend class FramePlanner;

  struct Subject {
    Object* object = nullptr;  ///< in `results_`; null for the frame
    size_t first_picture = 0;
    size_t pictures = 0;  ///< none if the memory is to be used
    std::shared_ptr<TrackMemory> memory;
    std::shared_ptr<TrackHistory> history;
    bool has_alternatives = false;  ///< any pictures after its first are those, and not tiles
  };

  /// The pictures to run now. A gallery gets an object's alternatives only if it does not know the first.
  [[nodiscard]] std::vector<size_t> due_pictures() const;
  [[nodiscard]] float best_match(const Findings& findings) const;
  void identify(Findings& findings, const Subject& subject);
  Findings merged(const Subject& subject);
  void refine(Findings& findings, const Subject& subject);
  Findings findings_for(const Subject& subject);

  std::shared_ptr<const Analyser> analyser_;
  std::shared_ptr<const Subjects> settings_;
  std::shared_ptr<ChangeJob> changes_;  ///< makes the runs, if inference is change-aware
  FrameResults results_;
  int stage_ = kNoStage;
  Rect first_frame_;
  std::vector<Subject> subjects_;  ///< a parent comes before its children
  std::vector<Sampling> pictures_;
  std::vector<Findings> found_;  ///< for each picture
  int rounds_ = 0;               ///< of runs
  std::vector<std::string> warnings_;
  std::vector<int> strangers_;  ///< who have been found in this frame

  ClipWindow::Frames clip_;
  std::vector<Sampling> clip_pictures_;  ///< each picture, on each frame of the clip
  std::vector<Rect> kept_;               ///< of a transform's pictures
  std::optional<Engine> tile_engine_;
};

}  // namespace sluice
