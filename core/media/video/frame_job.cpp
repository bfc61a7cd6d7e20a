#include "core/media/video/frame_job.hpp"

#include <iterator>

#include "core/media/changes/change_job.hpp"
#include "core/media/results/geometry.hpp"
#include "core/media/results/stages.hpp"
#include "core/media/results/transform.hpp"
#include "core/media/video/analyser.hpp"
#include "core/media/video/object_filter.hpp"

namespace sluice {
namespace {

/// The frames after which a track that is no longer seen is forgotten. If it comes back, it is run anew.
constexpr uint64_t kTrackMemoryFrames = 256;

Findings moved(Findings findings, const Stretch& stretch) {
  for (Object& object : findings.objects) stretch.apply(object);
  for (Keypoint& point : findings.keypoints) stretch.apply(point);
  move_kinds(findings, stretch);
  if (findings.alpha) stretch.apply(findings.alpha->area);
  findings.non_finite = false;
  return findings;
}

}  // namespace

std::vector<ModelRun> FrameJob::next_runs(const Engine& engine, StreamState& state) {
  if (changes_) {
    changes_->afresh = std::exchange(afresh, false);
    return changes_->next_runs(engine, state);
  }
  std::vector<ModelRun> runs;
  for (size_t index = found_.size(); index < pictures_.size(); ++index)
    runs.push_back({analyser_->engine_for(pictures_[index]), index, pictures_[index]});
  found_.resize(pictures_.size());
  return runs;
}

void FrameJob::decode(const ModelRun& run, Tensors outputs, int row) {
  if (changes_) return changes_->decode(run, outputs, row);
  found_[run.index] = analyser_->decode(outputs, row, pictures_[run.index]);
}

Findings FrameJob::findings_for(const Subject& subject) {
  if (subject.pictures == 0) {
    return moved(subject.memory->findings, Stretch::between(subject.memory->box, subject.object->box));
  }
  Findings findings;
  if (subject.pictures == 1) {
    findings = std::move(found_[subject.first_picture]);
  } else {
    std::vector<TileView> views;
    for (size_t picture = subject.first_picture; views.size() < subject.pictures; ++picture) {
      Findings& found = found_[picture];
      views.push_back({pictures_[picture].source, std::move(found.objects)});
      findings.non_finite |= found.non_finite;
    }
    findings.objects = merge_views(views);
  }
  if (filter_) filter_->apply(findings.objects, pictures_[subject.first_picture].frame, first_frame_);
  if (subject.memory) *subject.memory = {findings, subject.object->box};
  return findings;
}

FrameJob::Outcome FrameJob::finish(const OnObjects& on_objects) {
  if (changes_) {
    found_ = std::move(changes_->findings);
    std::ranges::move(changes_->recomputed, std::back_inserter(results_.recomputed));
  }
  Outcome outcome;
  if (analyser_->makes_alpha()) outcome.alphas.emplace();
  std::vector<Findings> all;
  for (const Subject& subject : subjects_) all.push_back(findings_for(subject));
  // Backwards, since giving an object more children moves those it has, which may be subjects too.
  for (size_t index = all.size(); index-- > 0;) {
    Findings& findings = all[index];
    Object* object = subjects_[index].object;
    set_stage_of_kinds(findings, stage_);
    if (object != nullptr) {
      merge_kinds(*object, findings);
      if (!findings.keypoints.empty()) object->keypoints = std::move(findings.keypoints);
    } else {
      merge_kinds(results_, findings);
      if (!findings.keypoints.empty()) {
        findings.objects.push_back({.label = kLandmarks,
                                    .confidence = 1,
                                    .box = box_of(pictures_[0].source),
                                    .keypoints = std::move(findings.keypoints)});
      }
    }
    for (Object& found : findings.objects) found.stage = stage_;
    on_objects(findings.objects, object);
    std::move(findings.objects.begin(), findings.objects.end(),
              std::back_inserter(object != nullptr ? object->children : results_.objects));
    if (findings.alpha) outcome.alphas->push_back(std::move(*findings.alpha));
    outcome.non_finite |= findings.non_finite;
  }
  outcome.results = std::move(results_);
  return outcome;
}

FramePlanner::FramePlanner(std::shared_ptr<const Analyser> analyser, Subjects subjects,
                           std::shared_ptr<ChangeWatch> watch, std::string name)
    : analyser_(std::move(analyser)),
      subjects_(std::move(subjects)),
      watch_(std::move(watch)),
      stage_{.name = std::move(name), .classes = analyser_->classes()} {}

void FramePlanner::plan(FrameJob& job, FrameResults earlier, const Frame* frame) {
  job.analyser_ = analyser_;
  job.results_ = std::move(earlier);
  job.stage_ = job.results_.add_stage({stage_.name, frame != nullptr, stage_.classes});
  if (frame != nullptr && first_frame_.width == 0) first_frame_ = {0, 0, frame->width, frame->height};
  job.filter_ = subjects_.filter;
  job.first_frame_ = first_frame_;
  if (runs_on_objects()) {
    choose(job, job.results_.objects, frame);
    if (!has_all_subjects(job)) job.results_.stages.back().ran = false;
  } else if (frame != nullptr) {
    const Rect whole{0, 0, frame->width, frame->height};
    show(job, {}, *frame, whole);
  }
  job.in_order = watch_ && !job.pictures_.empty();
  if (job.in_order) job.changes_ = std::make_shared<ChangeJob>(watch_, job.pictures_);
  if (++frames_ % kTrackMemoryFrames == 0) {
    std::erase_if(tracks_,
                  [&](const auto& entry) { return frames_ - entry.second.seen > kTrackMemoryFrames; });
  }
}

/// Whether the model is shown every object that it is for: none is left to its track's memory, and none can
/// have been missed by an earlier stage that skipped the frame.
bool FramePlanner::has_all_subjects(const FrameJob& job) const {
  const auto may_have_missed = [&](const Stage& stage) {
    return !stage.ran && can_give(stage, subjects_.classes);
  };
  return std::ranges::none_of(job.results_.stages, may_have_missed) &&
         std::ranges::none_of(job.subjects_,
                              [](const FrameJob::Subject& subject) { return subject.pictures == 0; });
}

void FramePlanner::choose(FrameJob& job, std::vector<Object>& objects, const Frame* frame) {
  for (Object& object : objects) {
    const auto is_wanted = [&](const Detection& own) {
      return is_among(own.label, own.label_id, subjects_.classes);
    };
    if (is_among(object, subjects_.classes) || std::ranges::any_of(object.detections, is_wanted)) {
      const auto known = tracks_.find(object.track);
      const Rect region = frame != nullptr ? clipped(rounded(object.box), *frame) : Rect{};
      const bool is_due = known == tracks_.end() ||
                          (subjects_.interval > 0 && frames_ - known->second.run >= subjects_.interval);
      if (is_due && region.width > 0 && region.height > 0) {
        std::shared_ptr<TrackMemory> memory;
        if (object.track != 0) {
          memory = std::make_shared<TrackMemory>();
          tracks_[object.track] = {memory, frames_, frames_};
        }
        show(job, {.object = &object, .memory = memory}, *frame, region);
      } else if (known != tracks_.end()) {
        known->second.seen = frames_;
        job.subjects_.push_back({.object = &object, .memory = known->second.memory});
      }
    }
    choose(job, object.children, frame);
  }
}

void FramePlanner::show(FrameJob& job, FrameJob::Subject subject, const Frame& frame,
                        const Rect& region) const {
  subject.first_picture = job.pictures_.size();
  const auto views = subjects_.tiling.views(frame, region, analyser_->width(), analyser_->height());
  if (subject.object != nullptr && views.size() == 1) {
    job.pictures_.push_back(analyser_->plan_object(frame, subject.object->box));
  } else {
    for (const Rect& view : views) job.pictures_.push_back(analyser_->plan(frame, view));
  }
  subject.pictures = job.pictures_.size() - subject.first_picture;
  for (Sampling& picture : std::span(job.pictures_).last(subject.pictures))
    picture.least_score = analyser_->least_score();
  job.subjects_.push_back(std::move(subject));
}

}  // namespace sluice
