#include "core/media/video/frame_job.hpp"

#include <iterator>
#include <numeric>

#include "core/media/changes/change_job.hpp"
#include "core/media/gallery/gallery.hpp"
#include "core/media/results/geometry.hpp"
#include "core/media/results/reading_order.hpp"
#include "core/media/results/transform.hpp"
#include "core/media/transform/transformer.hpp"
#include "core/media/video/object_filter.hpp"

namespace sluice {
namespace {

Findings moved(Findings findings, const Stretch& stretch) {
  for (Object& object : findings.objects) stretch.apply(object);
  for (Keypoint& point : findings.keypoints) stretch.apply(point);
  move_kinds(findings, stretch);
  if (findings.alpha) stretch.apply(findings.alpha->area);
  findings.non_finite = false;
  return findings;
}

/// A few sure characters are often all that is made of a line that is upside down, so length counts too.
float confidence_of_text(const Findings& findings) {
  const auto text = std::ranges::find(findings.attributes, Attribute::Kind::text, &Attribute::kind);
  return text != findings.attributes.end()
             ? text->confidence * std::pow(static_cast<float>(text->text.size()), 0.1F)
             : 0;
}

/// Gives each object its own value of a map, as an attribute of the map's name.
void read_off(const DenseMap& map, std::vector<Object>& objects) {
  for (Object& object : objects) {
    set_named(object.attributes,
              {.name = map.name, .kind = Attribute::Kind::vector, .values = map.median_in(object.box)});
    read_off(map, object.children);
  }
}

/// A detector sorts its lines without knowing which way up they are. The first reader does know.
void put_in_reading_order(FrameResults& results, int reader, const std::string& turn_attribute) {
  const auto model_of = [&](int stage) {
    return stage >= 0 && stage < reader ? results.stages[static_cast<size_t>(stage)].model.lock() : nullptr;
  };
  turn_pages(results.objects, turn_attribute, [&](int stage) {
    for (int later = stage + 1; later < reader; ++later) {
      if (const auto model = model_of(later); model && model->reads_text()) return false;
    }
    const auto detector = model_of(stage);
    return detector && detector->finds_lines();
  });
}

}  // namespace

float FrameJob::best_match(const Findings& findings) const {
  const Attribute* embedding = find_named(findings.attributes, analyser_->embedding());
  return embedding != nullptr ? settings_->gallery->best_match(embedding->values) : 0;
}

std::vector<size_t> FrameJob::due_pictures() const {
  std::vector<size_t> due;
  for (const Subject& subject : subjects_) {
    const size_t at_once = settings_->gallery && subject.has_alternatives ? 1 : subject.pictures;
    const bool is_retried = rounds_ == 1 && at_once < subject.pictures && settings_->gallery->has_names() &&
                            best_match(found_[subject.first_picture]) < settings_->matching.threshold;
    for (size_t own = 0; own < subject.pictures; ++own) {
      if (own < at_once ? rounds_ == 0 : is_retried) due.push_back(subject.first_picture + own);
    }
  }
  return due;
}

std::vector<ModelRun> FrameJob::next_runs(const Engine& engine, StreamState& state) {
  if (changes_) {
    changes_->afresh = std::exchange(afresh, false);
    return changes_->next_runs(engine, state);
  }
  const std::vector<size_t> due = due_pictures();
  ++rounds_;
  if (due.empty()) return {};
  found_.resize(pictures_.size());
  const std::vector<Engine> engines = analyser_->engines_for(pictures_);
  std::vector<ModelRun> runs;
  for (const size_t index : due) {
    ModelRun& run =
        runs.emplace_back(ModelRun{tile_engine_.value_or(engines[index]), index, pictures_[index]});
    if (analyser_->has_state()) run.state = &state;
    if (clip_.empty()) continue;
    run.picture.reset();
    run.clip = std::span(clip_pictures_).subspan(index * clip_.size(), clip_.size());
  }
  // Only neighbours share a batch.
  if (analyser_->reads_text())
    std::ranges::stable_sort(runs, std::greater(),
                             [&](const ModelRun& run) { return pictures_[run.index].target.width; });
  return runs;
}

void FrameJob::decode(const ModelRun& run, Tensors outputs, int row) {
  if (changes_) return changes_->decode(run, outputs, row);
  Findings& findings = found_[run.index] = analyser_->decode(outputs, row, pictures_[run.index]);
  if (canvas)
    analyser_->transformer()->paint(outputs, row, {pictures_[run.index], kept_[run.index]}, *canvas,
                                    findings);
}

Findings FrameJob::merged(const Subject& subject) {
  if (subject.pictures == 1 || subject.has_alternatives)
    return std::move(*std::ranges::max_element(
        std::span(found_).subspan(subject.first_picture, subject.pictures), {}, confidence_of_text));
  Findings findings;
  std::vector<TileView> views;
  for (size_t picture = subject.first_picture; views.size() < subject.pictures; ++picture) {
    Findings& found = found_[picture];
    views.push_back({pictures_[picture].source, std::move(found.objects)});
    findings.non_finite |= found.non_finite;
  }
  if (!canvas) findings.objects = merge_views(views);
  if (analyser_->finds_lines()) sort_for_reading(findings.objects, pictures_[subject.first_picture].frame);
  return findings;
}

void FrameJob::refine(Findings& findings, const Subject& subject) {
  TrackHistory* history = subject.history.get();
  if (history != nullptr && settings_->smoothing > 0)
    history->points.smooth(findings.keypoints, seconds, settings_->smoothing);
  for (Attribute& attribute : findings.attributes) {
    if (history != nullptr && settings_->vote_half_life > 0 && attribute.kind == Attribute::Kind::text)
      history->votes[attribute.name].settle(attribute, settings_->vote_half_life);
  }
  if (settings_->gallery) identify(findings, subject);
}

void FrameJob::identify(Findings& findings, const Subject& subject) {
  const Findings* best = &findings;
  float highest = settings_->matching.threshold;
  for (const Findings& other : std::span(found_).subspan(subject.first_picture + 1, subject.pictures - 1)) {
    const float cosine = best_match(other);
    if (cosine < highest) continue;
    best = &other;
    highest = cosine;
  }
  const Attribute* embedding = find_named(best->attributes, analyser_->embedding());
  if (embedding == nullptr) return;
  findings.attributes.push_back(settings_->gallery->identify(
      embedding->values, subject.object != nullptr ? subject.object->label : "frame", settings_->matching,
      subject.history ? &subject.history->identity : nullptr, strangers_));
}

Findings FrameJob::findings_for(const Subject& subject) {
  if (subject.pictures == 0) {
    return moved(subject.memory->findings, Stretch::between(subject.memory->box, subject.object->box));
  }
  Findings findings = merged(subject);
  if (settings_->filter) {
    const Frame& frame = pictures_[subject.first_picture].frame;
    settings_->filter->apply(findings.objects, frame, first_frame_, results_.enlargement_at(frame.width));
  }
  refine(findings, subject);
  if (subject.memory) *subject.memory = {findings, subject.object->box};
  return findings;
}

FrameJob::Outcome FrameJob::finish(const OnObjects& on_objects) {
  if (changes_) {
    found_ = std::move(changes_->findings);
    std::ranges::move(changes_->recomputed, std::back_inserter(results_.recomputed));
  }
  Outcome outcome{.warnings = std::move(warnings_)};
  if (settings_->gallery)
    std::ranges::move(settings_->gallery->take_warnings(), std::back_inserter(outcome.warnings));
  if (analyser_->makes_alpha()) outcome.alphas.emplace();
  // Tracks that are already somebody come first, so that nobody who looks like them takes their name.
  std::vector<Findings> all(subjects_.size());
  std::vector<size_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](size_t index) {
    return subjects_[index].history && subjects_[index].history->identity.stranger != 0;
  });
  for (const size_t index : order) all[index] = findings_for(subjects_[index]);
  // Backwards, since giving an object more children moves those it has, which may be subjects too.
  for (size_t index = all.size(); index-- > 0;) {
    Findings& findings = all[index];
    Object* object = subjects_[index].object;
    set_stage_of_kinds(findings, stage_);
    if (object != nullptr) {
      merge_kinds(*object, findings);
      if (!findings.keypoints.empty() || findings.voids_keypoints)
        object->keypoints = std::move(findings.keypoints);
    } else {
      for (const DenseMap& map : findings.maps) read_off(map, results_.objects);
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
  if (analyser_->reads_text()) put_in_reading_order(results_, stage_, analyser_->crop().turn_attribute);
  if (canvas) {
    const int scale = analyser_->transformer()->scale();
    Stretch{static_cast<float>(scale), static_cast<float>(scale)}.apply(results_);
    results_.enlargement = results_.enlargement_at(canvas->width / scale) * scale;
    results_.enlarged_width = canvas->width;
  }
  outcome.results = std::move(results_);
  return outcome;
}

}  // namespace sluice
