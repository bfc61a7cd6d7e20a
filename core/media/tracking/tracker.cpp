#include "core/media/tracking/tracker.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/media/tracking/association.hpp"
#include "core/media/tracking/box_index.hpp"
#include "core/media/tracking/duplicates.hpp"
#include "core/media/tracking/parts.hpp"
#include "core/media/tracking/relink.hpp"
#include "core/media/tracking/track_report.hpp"

namespace sluice {
namespace {

constexpr float kEmbeddingMomentum = 0.9F;
constexpr size_t kLongestTrail = 16;
/// A box that overlaps a track of its class by more is a second box on the same object.
constexpr float kDuplicateIou = 0.7F;
constexpr float kCoveredShare = 0.3F;  ///< of a box, by another that may hide it
/// Seconds for which what was going out over the picture's edge may only have been missed.
constexpr double kLeavingSeconds = 0.4;
/// How much noisier than others is a box that may cover two objects.
constexpr double kSharedNoise = 4;
// A detection is weak if its chance of being false (1 - confidence) is kWeakRatio times the detector's usual
// one. Weak detections must last kWeakSeconds to get a track.
constexpr double kWeakRatio = 4;
constexpr double kWeakSeconds = 0.45;
constexpr double kMeanWeight = 0.02;  ///< of each detection in the usual chance
// A lost track that stood still is kept for kMemoryPerSecond times as long as it stood, up to
// kUsualMemory seconds. If it stood for longer than that, it is kept for as long as it stood.
constexpr double kMemoryPerSecond = 25;
constexpr double kUsualMemory = 75;
/// Seconds for which another must stand in a hidden track's place to show that it has gone.
constexpr double kDisplacedSeconds = 3;

/// The logarithm of the chance, as the detector puts it, that a box is false.
double log_false_positive(float confidence) { return std::log(std::clamp(1.0 - confidence, 0.01, 1.0)); }

/// Empties a vector that has no direction.
void normalise(std::vector<float>& values) {
  const float length = std::sqrt(std::transform_reduce(values.begin(), values.end(), values.begin(), 0.0F));
  if (!std::isnormal(length)) values.clear();
  for (float& value : values) value /= length;
}

void blend_embedding(Track& track, Observation& observation) {
  if (observation.embedding.empty()) return;
  if (track.embedding.size() != observation.embedding.size()) {
    track.embedding = std::move(observation.embedding);
  } else if (observation.confident) {
    for (size_t i = 0; i < track.embedding.size(); ++i)
      track.embedding[i] = std::lerp(observation.embedding[i], track.embedding[i], kEmbeddingMomentum);
    normalise(track.embedding);
  }
}

void mark_predicted(Object& object) {
  object.predicted = true;
  for (Object& child : object.children) mark_predicted(child);
}

/// Each label of a merged object votes once, with its best confidence.
void cast_votes(LabelVote& vote, const Observation& observation) {
  const Object& object = *observation.object;
  vote.add(object.label, object.label_id, observation.key, object.confidence);
  std::vector<ClassKey> cast;
  for (const Detection& other : object.detections) {
    const ClassKey key = ClassKey::of(other.label);
    if (key == observation.key || std::ranges::count(cast, key) > 0) continue;
    vote.add(other.label, other.label_id, key, other.confidence);
    cast.push_back(key);
  }
}

/// If two stages box one object and one of them skips a frame, the object keeps what that one last gave.
void keep_skipped_detections(Object& object, const Object& last, const FrameResults& results) {
  const auto keep = [&](Detection detection) {
    if (results.ran(detection.stage) || detection.stage == object.stage) return;
    if (object.detections.empty()) object.detections.push_back(detection_of(object));
    Stretch::between(last.box, object.box).apply(detection.box);
    object.detections.push_back(std::move(detection));
  };
  if (results.inferred) return;
  if (last.detections.empty()) keep(detection_of(last));
  std::ranges::for_each(last.detections, keep);
}

/// Results that list no stages say only whether anything skipped the frame, perhaps a later stage.
bool has_run(const FrameResults& results, int stage) {
  return results.ran(stage) || (results.stages.empty() && !results.objects.empty());
}

/// At a low rate, a person who stands at the side of the picture can leave it between two frames.
bool may_have_stepped_out(const Track& track, const Box& picture) {
  constexpr double kStrideSeconds = 0.3;
  const Box& box = track.last.box;
  return track.key().role == Role::person &&
         (track.missed_at - track.seen_at) / track.misses >= kStrideSeconds &&
         kBoxAxes[box.w < box.h ? 0 : 1].clipping(box, picture).any() &&
         std::min(box.w, box.h) < length_of(box) / 2;
}

bool gives_one_label(const FrameResults& results) {
  if (results.open_ended) return false;
  const std::string* only = nullptr;
  for (const Stage& stage : results.stages) {
    if (!stage.classes) return false;
    for (const ClassName& name : *stage.classes) {
      if (only != nullptr && *only != name.label) return false;
      only = &name.label;
    }
  }
  return true;
}

}  // namespace

void Tracker::reset() {
  tracks_.clear();
  surplus_.clear();
  stages_seen_.clear();
}

std::vector<Box> Tracker::boxes_in_sight() const {
  std::vector<Box> boxes;
  for (const Track& track : tracks_) {
    if (track.misses <= 2) boxes.push_back(track.motion.box());
  }
  return boxes;
}

bool Tracker::is_failing_to_link() const {
  constexpr double kTooMany = 8;
  return unlinked_ >= kTooMany;
}

size_t Tracker::update(FrameResults& results, const Moment& now, const Shift& camera) {
  const double step = now.seconds - now_.seconds;
  advance(results, now, camera);
  std::erase_if(surplus_, [&](const Object& object) { return results.ran(object.stage); });
  std::vector<Object> held = surplus_;

  std::vector<Observation> observations = observations_of(results);
  const auto merged = merge_duplicates(observations, tracks_);
  associate(tracks_, observations, now_.picture(), now.seconds);
  for (Observation& observation : observations) {
    if (observation.matched) continue;
    Track& track =
        tracks_.emplace_back(Track{MotionModel(observation.object->box, now_.picture(), now.seconds)});
    track.born_at = now.seconds;
    track.origin = observation.object->box;
    track.match = &observation;
  }
  for (Track& track : tracks_) {
    if (track.match != nullptr) {
      continue_track(track, results);
    } else if (track.detector_ran) {
      ++track.misses;
      track.missed_at = now.seconds;
      track.motion.miss();
      track.expected = intersection(track.motion.box(), now_.picture());
    }
  }
  confirm(results, step);
  std::erase_if(tracks_, [](const Track& track) { return track.hits == 0; });  // taken over by another
  find_parts(tracks_, step);

  std::erase_if(results.objects, [&](const Object& object) { return merged.contains(&object); });
  const size_t detected = results.objects.size();
  append_predictions(results.objects);
  for (Object& object : held) mark_predicted(results.objects.emplace_back(std::move(object)));
  report(results, camera);
  for (Track& track : tracks_) track.match = nullptr;
  return detected;
}

void Tracker::advance(const FrameResults& results, const Moment& now, const Shift& camera) {
  constexpr double kUnlinkedMemory = 120;  // seconds
  const Box before = now_.picture();
  const bool resized = now.width != now_.width || now.height != now_.height;
  unlinked_ *= std::exp(-std::max(now.seconds - now_.seconds, 0.0) / kUnlinkedMemory);
  now_ = now;
  const Stretch stretch = Stretch::between(before, now_.picture());
  const Stretch move{1, 1, camera.x, camera.y};
  const auto ran = [&](const auto& made) { return has_run(results, made.stage); };
  for (Track& track : tracks_) {
    if (resized) {
      track.motion.resize(now_.picture());
      stretch.apply(track.last);
      stretch.apply(track.filtered);
      stretch.apply(track.origin);
      for (Detection& earlier : track.trail) stretch.apply(earlier.box);
    }
    if (camera.x != 0 || camera.y != 0) {
      track.motion.shift(camera);
      move.apply(track.origin);
      for (Detection& earlier : track.trail) move.apply(earlier.box);
    }
    track.motion.predict(now.seconds);
    track.expected = intersection(track.motion.box(), now_.picture());
    track.detector_ran = ran(track.last) && std::ranges::all_of(track.last.detections, ran);
  }
  for (Object& object : surplus_) stretch.apply(object);
  forget_old();
}

bool Tracker::is_gone(const Track& track) const {
  if (track.misses == 0) return false;
  const double unseen = now_.seconds - track.seen_at;
  if (!track.confirmed() && !track.clutter) return track.misses > 2 || unseen > options_.max_age;
  if (unseen <= options_.coast) return false;
  if (track.motion.still() && !may_have_stepped_out(track, now_.picture())) {
    const double stood = track.motion.still_for();
    const double memory = std::max(std::min(kMemoryPerSecond * stood, kUsualMemory), stood);
    if (unseen <= std::min(memory, options_.still_age) && track.displaced_for < kDisplacedSeconds)
      return false;
  }
  // A single miss ends no track, however far apart the frames are.
  if (track.missed_at - track.seen_at > options_.max_age) return track.misses > 1 || options_.max_age == 0;
  return unseen > kLeavingSeconds && track.motion.leaving();
}

void Tracker::forget_old() {
  constexpr double kMostUnlinked = 100;
  std::erase_if(tracks_, [&](const Track& track) {
    if (!is_gone(track)) return false;
    if (!track.confirmed() && track.confident_hits > 0 && !track.faint)
      unlinked_ = std::min(unlinked_ + 1, kMostUnlinked);
    return true;
  });
  if (tracks_.size() <= kMaxTracks) return;
  std::ranges::stable_sort(tracks_, std::greater(), &Track::seen_at);
  tracks_.erase(tracks_.begin() + kMaxTracks, tracks_.end());
}

std::vector<Observation> Tracker::observations_of(FrameResults& results) {
  std::vector<Observation> observations;
  observations.reserve(results.objects.size());
  for (Object& object : results.objects) {
    object.track = 0;
    object.earlier.clear();
    if (is_trackable(object.box)) observations.push_back({&object});
  }
  if (observations.size() > kMaxObjects) {
    std::ranges::stable_sort(observations, std::greater(),
                             [](const Observation& one) { return score_of(*one.object); });
    for (const Observation& observation : std::span(observations).subspan(kMaxObjects))
      surplus_.push_back(*observation.object);
    observations.resize(kMaxObjects);
  }
  for (Observation& observation : observations) {
    const Object& object = *observation.object;
    observation.key = ClassKey::of(object.label);
    observation.confident = object.confidence >= options_.threshold;
    const auto usual = mean_log_false_.find(object.stage);
    observation.weak = usual != mean_log_false_.end() &&
                       log_false_positive(score_of(object)) > usual->second + std::log(kWeakRatio);
    if (const Attribute* embedding = find_named(object.attributes, kEmbedding))
      observation.embedding = embedding->values;
    normalise(observation.embedding);
  }
  return observations;
}

void Tracker::continue_track(Track& track, const FrameResults& results) {
  using Link = Track::Link;
  Observation& observation = *track.match;
  Object& object = *observation.object;
  cast_votes(track.vote, observation);
  track.vote.count(now_.seconds - track.born_at, object.box.h > object.box.w);
  blend_embedding(track, observation);
  if (track.hits > 0) {
    keep_skipped_detections(object, track.last, results);
    if (track.link == Link::restart) {
      track.motion = MotionModel(object.box, now_.picture(), now_.seconds);
    } else {
      track.motion.correct(object.box, track.link != Link::iou, observation.shared ? kSharedNoise : 1);
    }
  }
  // At a low rate an object may be in view for only three frames, so one miss does not break its run.
  const bool in_a_row = track.misses == 0 || track.at_low_rate(now_.seconds);
  track.hit_streak = std::min(in_a_row ? track.hit_streak + 1 : 1, options_.min_hits);
  track.unproven = track.link == Link::leap;
  ++track.hits;
  track.hits_alone += observation.alone ? 1 : 0;
  if (observation.confident) track.confident_hits = std::min(track.confident_hits + 1, 2U);
  if (track.confirmed()) {
    const double log_false = log_false_positive(score_of(object));
    double& usual = mean_log_false_.try_emplace(object.stage, log_false).first->second;
    usual = std::lerp(usual, log_false, kMeanWeight);
  }
  if (options_.min_hits > 1) clutter_filter_.see(track);
  track.clutter = track.faint && (track.clutter || track.motion.still());
  // Clutter can get an id before any moving person has shown what the usual confidence is.
  if (track.clutter) track.id = 0;
  track.misses = 0;
  track.displaced_for = 0;
  track.seen_at = now_.seconds;
  track.filtered = track.motion.box();
  if (!track.confirmed()) {
    if (track.trail.size() == kLongestTrail) track.trail.erase(track.trail.begin() + (track.clutter ? 0 : 1));
    track.trail.push_back(detection_of(object, now_.seconds));
  }
}

bool Tracker::is_ready(const Track& track) const {
  if (track.confirmed() || track.match == nullptr || track.confident_hits == 0 || track.clutter) return false;
  const bool first_frame = !stages_seen_.contains(track.match->object->stage);
  if (first_frame || options_.min_hits == 1) return true;
  // False boxes are mostly weak and brief.
  return track.hit_streak >= options_.min_hits && !track.unproven &&
         (!track.match->weak || now_.seconds - track.born_at >= kWeakSeconds);
}

void Tracker::confirm(const FrameResults& results, double step) {
  const auto is_hidden = [](const Track& track) { return track.misses > 0 && track.motion.still(); };
  std::vector<Track*> ready;
  for (Track& track : tracks_) {
    if (is_ready(track)) ready.push_back(&track);
  }
  const bool needs_index = !ready.empty() || std::ranges::any_of(tracks_, is_hidden);
  const BoxIndex index(tracks_, [&](const Track& track) {
    return needs_index && track.match != nullptr ? std::optional(track.match->object->box) : std::nullopt;
  });
  // The confirmed track of a like class that is in sight in that place, unless boxes are heaped there.
  const auto occupant = [&](const Track& track, const Box& box) {
    const Track* found = nullptr;
    const bool complete = index.near(box, [&](const BoxIndex::Entry& entry) {
      const Track& other = tracks_[entry.index];
      if (other.confirmed() && are_confusable(other.key(), track.key()) &&
          iou(entry.box, box) > kDuplicateIou)
        found = &other;
    });
    return complete ? found : nullptr;
  };

  const auto is_duplicate = [&](Track* track) {
    const Object& object = *track->match->object;
    if (occupant(*track, object.box) == nullptr) return false;
    track->trail = {detection_of(object, now_.seconds)};
    track->confident_hits = 0;
    return true;
  };
  // A faint track gets no id until it moves, unless someone in front of it explains its low score.
  const auto must_move = [&](const Track* track) {
    if (!track->faint) return false;
    const Box& box = track->match->object->box;
    bool covered = false;
    index.near(box, [&](const BoxIndex::Entry& entry) {
      covered = covered || (tracks_[entry.index].confirmed() && containment(box, entry.box) > kCoveredShare);
    });
    return !covered;
  };
  std::erase_if(ready, [&](Track* track) { return must_move(track) || is_duplicate(track); });
  relink(tracks_, ready, now_.picture(), now_.seconds);
  for (Track* track : ready) {
    // It may be a second box on one that has only just got its id.
    if (track->confirmed() || is_duplicate(track)) continue;
    Object& object = *track->match->object;
    track->trail.pop_back();
    track->id = ++last_id_;
    unlinked_ = std::max(unlinked_ - 2, 0.0);
    object.earlier = std::exchange(track->trail, {});
    for (Detection& earlier : object.earlier) earlier.ago = now_.seconds - earlier.ago;
  }
  for (Track& track : tracks_) {
    if (is_hidden(track)) {
      const Track* other = occupant(track, track.expected);
      if (other != nullptr && other->motion.still()) track.displaced_for += step;
    }
    if (track.match == nullptr) continue;
    Object& object = *track.match->object;
    object.track = track.id;
    if (const LabelVote::Candidate& winner = track.vote.winner();
        track.confirmed() && (object.label != winner.name.label || object.label_id != winner.name.id)) {
      if (object.detections.empty()) object.detections.push_back(detection_of(object));
      object.label = winner.name.label;
      object.label_id = winner.name.id;
    }
    track.last = object;
    track.last.earlier.clear();
  }
  for (int stage = kNoStage; stage < std::ssize(results.stages); ++stage) {
    if (has_run(results, stage)) stages_seen_.insert(stage);
  }
}

void Tracker::append_predictions(std::vector<Object>& objects) const {
  for (const Track& track : tracks_) {
    if (track.match != nullptr) continue;
    const double age = now_.seconds - track.seen_at;
    const bool wanted = track.misses > 0 ? track.confirmed() && options_.coast > 0 && age <= options_.coast
                                         : age <= options_.max_age || track.motion.still();
    if (!wanted) continue;
    // The filter lags a box that turns, so only its movement since the last detection is used.
    Object object = track.last;
    Stretch::between(track.filtered, track.motion.box()).apply(object);
    for (const BoxAxis& axis : kBoxAxes) {
      // More of what is coming in over an edge may show by now.
      const Clipping clipping = axis.clipping(track.last.box, now_.picture());
      const float start = object.box.*axis.from;
      const float end = start + object.box.*axis.size;
      object.box.*axis.from = clipping.start ? std::min(start, track.last.box.*axis.from) : start;
      const float last_end = track.last.box.*axis.from + track.last.box.*axis.size;
      object.box.*axis.size = (clipping.end ? std::max(end, last_end) : end) - object.box.*axis.from;
    }
    object.box = intersection(object.box, now_.picture());
    if (!is_trackable(object.box)) continue;
    mark_predicted(object);
    objects.push_back(std::move(object));
  }
}

void Tracker::report(FrameResults& results, const Shift& camera) const {
  auto report = std::make_shared<TrackReport>();
  report->camera = {camera.x / now_.picture().w, camera.y / now_.picture().h};
  const bool one_label = gives_one_label(results);
  for (const Track& track : tracks_) {
    if (!track.confirmed()) continue;
    report->tracks.push_back({.id = track.id,
                              .missed = track.misses > 0,
                              .still = track.motion.still(),
                              .settled = one_label || track.vote.settled(),
                              .likely = track.vote.likely(),
                              .awaits_whole = !one_label && awaits_whole(track, now_.seconds),
                              .part_of = track.part_of});
  }
  std::ranges::sort(report->tracks, {}, &TrackStatus::id);
  results.tracks = std::move(report);
}

}  // namespace sluice
