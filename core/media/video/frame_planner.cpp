#include "core/media/video/frame_planner.hpp"

#include "core/media/changes/change_job.hpp"
#include "core/media/results/stages.hpp"
#include "core/media/transform/transformer.hpp"
#include "core/media/video/analyser.hpp"

namespace sluice {
namespace {

/// The frames after which a track that is no longer seen is forgotten. If it comes back, it is run anew.
constexpr uint64_t kTrackMemoryFrames = 256;

}  // namespace

FramePlanner::FramePlanner(std::shared_ptr<const Analyser> analyser, Subjects subjects,
                           std::shared_ptr<ChangeWatch> watch, std::string name)
    : analyser_(std::move(analyser)),
      subjects_(std::make_shared<const Subjects>(std::move(subjects))),
      watch_(std::move(watch)),
      stage_{.name = std::move(name), .classes = analyser_->classes(), .model = analyser_},
      window_(analyser_->clip().frames, analyser_->clip().stride, analyser_->task() == Task::transform),
      keeps_histories_(subjects_->uses_tracks()) {}

void FramePlanner::forget_tracks() {
  tracks_.clear();
  histories_.clear();
}

void FramePlanner::plan(FrameJob& job, FrameResults earlier, const Frame* frame) {
  job.analyser_ = analyser_;
  job.settings_ = subjects_;
  job.results_ = std::move(earlier);
  job.stage_ = job.results_.add_stage({stage_.name, frame != nullptr, stage_.classes, stage_.model});
  if (frame != nullptr && first_frame_.width == 0) first_frame_ = {0, 0, frame->width, frame->height};
  job.first_frame_ = first_frame_;
  if (runs_on_objects()) {
    choose(job, job.results_.objects, frame, {});
    if (!has_all_subjects(job)) job.results_.stages.back().ran = false;
  } else if (frame != nullptr) {
    if (analyser_->crop().form != Crop::Form::box && !job.results_.objects.empty()) {
      warn(job,
           "The model is made for a detector's objects, but runs on whole frames. Name their class, with "
           "object-class=CLASS, or as MODEL@CLASS in `sluice process`.");
    }
    show(job, {}, *frame, {0, 0, frame->width, frame->height});
  }
  if (!job.pictures_.empty()) job.clip_ = window_.clip();
  for (const Sampling& picture : job.pictures_) {
    for (const auto& copy : job.clip_) job.clip_pictures_.emplace_back(picture).frame = copy->frame();
  }
  job.in_order = (watch_ || analyser_->has_state()) && !job.pictures_.empty();
  if (job.in_order && watch_) job.changes_ = std::make_shared<ChangeJob>(watch_, job.pictures_);
  if (++frames_ % kTrackMemoryFrames == 0) {
    std::erase_if(tracks_,
                  [&](const auto& entry) { return frames_ - entry.second.seen > kTrackMemoryFrames; });
    std::erase_if(histories_,
                  [&](const auto& entry) { return frames_ - entry.second.used > kTrackMemoryFrames; });
  }
}

/// Whether the model is shown every object that it is for: none is left to its track's memory, and none can
/// have been missed by an earlier stage that skipped the frame.
bool FramePlanner::has_all_subjects(const FrameJob& job) const {
  const auto may_have_missed = [&](const Stage& stage) {
    return !stage.ran && can_give(stage, subjects_->classes);
  };
  return std::ranges::none_of(job.results_.stages, may_have_missed) &&
         std::ranges::none_of(job.subjects_,
                              [](const FrameJob::Subject& subject) { return subject.pictures == 0; });
}

bool FramePlanner::is_wanted(const Object& object) const {
  const auto names = [&](const Detection& own) {
    return is_among(own.label, own.label_id, subjects_->classes);
  };
  return is_among(object, subjects_->classes) || std::ranges::any_of(object.detections, names);
}

void FramePlanner::choose(FrameJob& job, std::vector<Object>& objects, const Frame* frame,
                          const Lineage& parent) {
  for (size_t place = 0; place < objects.size(); ++place) {
    Object& object = objects[place];
    Lineage lineage = object.track != 0 && keeps_histories_ ? Lineage{object.track} : parent;
    if (object.track == 0 && !lineage.empty()) lineage.insert(lineage.end(), {place, objects.size()});
    if (is_wanted(object)) consider(job, object, frame, lineage);
    choose(job, object.children, frame, lineage);
  }
}

void FramePlanner::consider(FrameJob& job, Object& object, const Frame* frame, const Lineage& lineage) {
  FrameJob::Subject subject{.object = &object};
  if (!lineage.empty()) {
    KeptHistory& kept = histories_[lineage];
    if (!kept.history) kept.history = std::make_shared<TrackHistory>();
    kept.used = frames_;
    subject.history = kept.history;
  }
  const auto known = tracks_.find(object.track);
  const Rect region = frame != nullptr ? clipped(rounded(object.box), *frame) : Rect{};
  const bool is_due = known == tracks_.end() ||
                      (subjects_->interval > 0 && frames_ - known->second.run >= subjects_->interval);
  if (is_due && region.width > 0 && region.height > 0) {
    if (object.track != 0) subject.memory = std::make_shared<TrackMemory>();
    if (show(job, subject, *frame, region) && subject.memory)
      tracks_[object.track] = {subject.memory, frames_, frames_};
  } else if (known != tracks_.end()) {
    known->second.seen = frames_;
    subject.memory = known->second.memory;
    job.subjects_.push_back(std::move(subject));
  }
}

bool FramePlanner::show(FrameJob& job, FrameJob::Subject subject, const Frame& frame,
                        const Rect& region) const {
  subject.first_picture = job.pictures_.size();
  const auto views = subjects_->tiling.views(frame, region, analyser_->width(), analyser_->height());
  if (const Transformer* transformer = analyser_->transformer()) {
    Transformer::Plan plan = transformer->plan(frame);
    for (const auto& [picture, kept] : plan.tiles) {
      job.pictures_.push_back(picture);
      job.kept_.push_back(kept);
    }
    job.tile_engine_ = std::move(plan.engine);
    warn(job, std::move(plan.warning));
  } else if (subject.object != nullptr && views.size() == 1) {
    ObjectView view = analyser_->plan_object(frame, *subject.object);
    warn(job, std::move(view.problem));
    if (!view.picture) return false;
    job.pictures_.push_back(*view.picture);
    subject.has_alternatives = analyser_->reads_text() || subjects_->gallery;
    if (subject.has_alternatives)
      job.pictures_.insert(job.pictures_.end(), view.alternatives.begin(), view.alternatives.end());
  } else {
    for (const Rect& view : views) job.pictures_.push_back(analyser_->plan(frame, view));
  }
  subject.pictures = job.pictures_.size() - subject.first_picture;
  for (Sampling& picture : std::span(job.pictures_).last(subject.pictures))
    picture.least_score = analyser_->least_score();
  job.subjects_.push_back(std::move(subject));
  return true;
}

void FramePlanner::warn(FrameJob& job, std::string warning) const {
  if (!warning.empty() && analyser_->is_news(warning)) job.warnings_.push_back(std::move(warning));
}

}  // namespace sluice
