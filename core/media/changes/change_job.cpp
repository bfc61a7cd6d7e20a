#include "core/media/changes/change_job.hpp"

#include "core/frame/frame_buffer.hpp"
#include "core/media/decoders/heads/planes.hpp"
#include "core/media/results/geometry.hpp"
#include "core/media/video/analyser.hpp"

namespace sluice {
namespace {

constexpr float kNearMotion = 0.25F;  // a tolerance scale; with 0.5, a person who fades in is found late

PlaneSize cells_of(const Analyser& analyser) {
  return {Changes::cells(analyser.width()), Changes::cells(analyser.height()), analyser.width(),
          analyser.height()};
}

}  // namespace

ChangeJob::ChangeJob(std::shared_ptr<ChangeWatch> watch, std::span<const Sampling> pictures)
    : findings(pictures.size()),
      recomputed(pictures.size()),
      watch_(std::move(watch)),
      analyser_(watch_->analyser()),
      pictures_(pictures) {
  in_order = true;
}

std::vector<ModelRun> ChangeJob::next_runs(const Engine& engine, StreamState& /*state*/) {
  if (std::exchange(afresh, false)) watch_->restart();
  for (; current_ < pictures_.size(); ++current_) {
    const Sampling& picture = pictures_[current_];
    ChangeWatch::View& view = watch_->view(current_);
    if (step_ != Step::changes || !view.dense_fallback.runs_dense(mapped(picture))) {
      if (step_ == Step::changes) view.state.changes.tolerance = watch_->tolerance();
      view.state.changes.tolerance_scale_near_motion = watch_->follows_objects() ? kNearMotion : 1;
      return {{Engine::of(analyser_.change_aware()), current_, picture, {}, &view.state}};
    }
    watch_->count(1);
    recomputed[current_] = {box_of(picture.source), 1, 1, share(std::vector<uint8_t>{255})};
    dense_.push_back({engine, current_, picture});
  }
  return std::exchange(dense_, {});
}

void ChangeJob::decode(const ModelRun& run, Tensors outputs, int row) {
  if (run.state == nullptr) {
    findings[run.index] = analyser_.decode(outputs, row, pictures_[run.index]);
    return;
  }
  ChangeWatch::View& view = watch_->view(current_);
  switch (step_) {
    case Step::changes: return take_changes(view, outputs);
    case Step::revisit: return take_revisit(view, outputs);
    case Step::check: return take_check(view, outputs);
  }
}

void ChangeJob::take_changes(ChangeWatch::View& view, Tensors outputs) {
  const Sampling& picture = pictures_[current_];
  Changes& changes = view.state.changes;
  const PlaneSize cells = cells_of(analyser_);
  recomputed[current_] = MaskGrid(box_of(picture.source), picture, cells).nearest([&](int column, int row) {
    return static_cast<uint8_t>(std::clamp(changes.work_map[row * cells.columns + column], 0.0F, 1.0F) * 255);
  });
  work_ = changes.work;
  cost_ = changes.cost;
  checks_ = view.is_check_due();
  const bool follows = watch_->follows_objects() && work_ > 0;
  surveyed_ = checks_ || follows;
  Findings& found = findings[current_];
  found = surveyed_ ? analyser_.survey(outputs, picture) : analyser_.decode(outputs, 0, picture);
  if (follows && view.tolerances.update(found.objects, picture, cells.columns, changes)) {
    step_ = Step::revisit;
  } else {
    settle(view);
  }
}

void ChangeJob::take_revisit(ChangeWatch::View& view, Tensors outputs) {
  work_ += view.state.changes.work;
  cost_ += view.state.changes.cost;
  findings[current_] = analyser_.survey(outputs, pictures_[current_]);
  view.tolerances.correct(findings[current_].objects);
  settle(view);
}

/// After a picture's change-aware runs: accounts for them, then goes on to its check or to the next picture.
void ChangeJob::settle(ChangeWatch::View& view) {
  view.tolerances.spend(work_);
  view.dense_fallback.record_cost(cost_);
  if (checks_) {
    view.state.changes.afresh = true;
    step_ = Step::check;
  } else {
    watch_->count(work_);
    advance();
  }
}

void ChangeJob::take_check(ChangeWatch::View& view, Tensors outputs) {
  const Findings sparse = std::exchange(findings[current_], analyser_.survey(outputs, pictures_[current_]));
  Agreement agreement;
  agreement.add(findings[current_], sparse);
  watch_->record_check(view, work_ + 1, agreement);
  advance();
}

void ChangeJob::advance() {
  if (surveyed_) findings[current_] = analyser_.sift(std::move(findings[current_]));
  step_ = Step::changes;
  ++current_;
}

}  // namespace sluice
