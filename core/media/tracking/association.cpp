#include "core/media/tracking/association.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/media/tracking/assignment.hpp"
#include "core/media/tracking/box_index.hpp"

namespace sluice {
namespace {

using Link = Track::Link;

constexpr float kReidSimilarity = 0.7F;  ///< the least cosine that re-identifies a track anywhere
// The least intersection over union (IoU) for a track and a detection.
constexpr float kLeastIou = 0.2F;
constexpr float kLowScoreIou = 0.3F;
constexpr float kTentativeIou = 0.4F;
constexpr float kStillIou = 0.4F;
constexpr float kWeakIou = 0.5F;
constexpr float kLastPlaceIou = 0.5F;
constexpr float kSamePlaceIou = 0.7F;
constexpr float kSharedIou = 0.35F;
// What else counts for or against a pair, on the scale of IoU.
constexpr float kAppearanceWeight = 2;
constexpr float kSigmaWeight = 0.3F;
constexpr float kHeightWeight = 0.4F;
constexpr float kHiddenCost = 0.1F;
constexpr float kOtherLabelCost = 0.1F;
// The gate: how far from its predicted box a track may be matched by distance, in box sizes.
constexpr float kGateBase = 0.35F;
constexpr float kGateSigmas = 2;
constexpr float kWidestGate = 2;
constexpr float kStartingGate = 3;  ///< for each second squared, if the object may have started to move
constexpr float kUnprovenGate = 0.5F;
/// A moving track is matched by distance for this long after it was last seen.
constexpr double kDistanceMatchSeconds = 0.5;
/// The `size_change` that rules out a leap. Half of it rules out a match by distance.
constexpr float kMostSizeChange = 1.5F;
/// A still track that has been missed for so many seconds is matched after the others.
constexpr double kLongHidden = 2;
/// The gate of a track with no known speed, in box lengths.
constexpr float kLongestLeap = 5;
constexpr float kUnsureLeap = 3;  ///< if only one of the two detections is confident
/// The gate of a track with nothing else around, in box lengths.
constexpr float kLoneGate = 1.5F;
constexpr double kEnteringSeconds = 1;
/// A step under this share of its size may be noise.
constexpr float kLeastStep = 0.15F;
constexpr float kBackingOutCost = 0.3F;
/// For each track, only so many of its best detections enter the assignment.
constexpr size_t kMostPairs = 8;

float appearance_bonus(const Track& track, const Observation& observation) {
  return kAppearanceWeight * (cosine_similarity(track.embedding, observation.embedding) - kNeutralSimilarity);
}

bool has_label(const Track& track, const Observation& observation) {
  return observation.key == track.key() || track.vote.favours(observation.key);
}

bool may_have_label(const Track& track, const Observation& observation) {
  return has_label(track, observation) ||
         (observation.object->stage == track.last.stage && are_confusable(track.key(), observation.key));
}

bool has_speed(const Track& track) { return track.hits >= 2; }

class Association {
 public:
  Association(std::span<Track> tracks, std::span<Observation> observations, const Box& picture, double now)
      : tracks_(tracks), observations_(observations), picture_(picture), now_(now) {}

  void run() {
    const auto long_hidden = [&](const Track& track) {
      return track.misses > 2 && track.motion.still() && now_ - track.seen_at > kLongHidden;
    };
    const auto confirmed = [&](const Track& track) { return track.confirmed() && !long_hidden(track); };
    const auto tentative = [](const Track& track) { return !track.confirmed(); };
    match_clutter();
    match_by_iou(confirmed, true, kLeastIou);
    match_by_iou(confirmed, false, kLowScoreIou);  // partly hidden, so less confident
    match_at_last_place([](const Track& track) { return track.misses == 0; }, kSamePlaceIou);
    match_by_iou(long_hidden, false, kLeastIou);
    match_by_appearance();
    match_by_iou([&](const Track& track) { return tentative(track) && has_speed(track); }, false,
                 kTentativeIou);
    match_occluded([](const Track& track) { return track.misses == 0; });
    match_by_distance([&](const Track& track) { return track.misses == 0 && track.at_low_rate(now_); });
    undo_leaps();
    match_by_iou(tentative, false, kTentativeIou);
    match_occluded([](const Track& track) { return track.misses > 0; });
    match_by_distance([](const Track& /*track*/) { return true; });
    match_at_last_place([](const Track& /*track*/) { return true; }, kLastPlaceIou);
    match_entering();
    match_lone();
    match_relabelled();
    match_leaps();
    verify_leaps();
    mark_shared();
  }

 private:
  [[nodiscard]] bool is_at_edge(const Box& box) const {
    return std::ranges::any_of(kBoxAxes,
                               [&](const BoxAxis& axis) { return axis.clipping(box, picture_).any(); });
  }

  /// At a high frame rate, a lost track that was moving waits for a better detection than a weak one.
  [[nodiscard]] bool is_too_weak(const Track& track, const Observation& observation) const {
    return observation.weak && track.misses > 0 && !track.at_low_rate(now_) && !track.motion.still();
  }

  /// Whether a new track would have to move out over the picture's edge to reach `box`. New objects come in,
  /// so at a low frame rate that box is more likely the next object in a queue.
  [[nodiscard]] bool backs_out(const Track& track, const Box& box) const {
    if (track.confirmed() || has_speed(track) || !track.at_low_rate(now_)) return false;
    return std::ranges::any_of(kBoxAxes, [&](const BoxAxis& axis) {
      const Clipping clipping = axis.clipping(box, picture_);
      const float step = offset(track.expected, box).*axis.shift / track.expected.*axis.size;
      return clipping.start != clipping.end && (clipping.start ? -step : step) > kLeastStep;
    });
  }

  void match_by_iou(std::predicate<Track> auto selects, bool confident_only, float least) {
    const auto search_area = [&](const Track& track) { return selects(track) ? track.expected : Box{}; };
    const auto affinity = [&](const Track& track, const Observation& observation) {
      const Box& box = observation.object->box;
      const float shared = iou(track.expected, box);
      if (shared <= least || backs_out(track, box)) return 0.0F;
      float cost = least;
      if (!track.detector_ran || !may_have_label(track, observation)) {
        if (shared <= same_object_iou(track.key(), observation.key)) return 0.0F;
      }
      if (!has_label(track, observation)) cost += kOtherLabelCost;
      if (track.misses > 0 && track.motion.still()) {
        if (shared <= kStillIou) return 0.0F;
        cost += kHiddenCost;
      } else if (track.misses > 0) {
        if (is_too_weak(track, observation) && shared <= kWeakIou) return 0.0F;
        // The longer a track is out of sight, the likelier that a box in its place is someone else's.
        cost += kSigmaWeight * track.motion.filter().sigma();
      }
      cost += kHeightWeight * (1 - std::min(box.h, track.expected.h) / std::max(box.h, track.expected.h));
      return shared - cost + appearance_bonus(track, observation);
    };
    run_round(confident_only, Link::iou, search_area, affinity);
  }

  /// Clutter is matched first, and only to a box in its place, so that it never swaps with a passer-by.
  void match_clutter() {
    const auto search_area = [](const Track& track) { return track.clutter ? track.expected : Box{}; };
    const auto affinity = [](const Track& track, const Observation& observation) {
      return has_label(track, observation) ? iou(track.expected, observation.object->box) - kSamePlaceIou : 0;
    };
    run_round(false, Link::iou, search_area, affinity);
    clutter_done_ = true;
  }

  /// Re-identification: a track with an embedding may match a detection anywhere in the picture.
  void match_by_appearance() {
    const auto search_area = [&](const Track& track) {
      return track.confirmed() && track.detector_ran && !track.embedding.empty() ? grown(picture_, 1) : Box{};
    };
    const auto affinity = [](const Track& track, const Observation& observation) {
      return has_label(track, observation)
                 ? cosine_similarity(track.embedding, observation.embedding) - kReidSimilarity
                 : 0;
    };
    run_round(true, Link::restart, search_area, affinity);
  }

  /// Matches the visible strip of an object that stands behind something, or is coming out from behind it.
  void match_occluded(std::predicate<Track> auto selects) {
    const auto search_area = [&](const Track& track) {
      if (!track.confirmed() || !track.detector_ran || !selects(track)) return Box{};
      if (track.motion.still()) return grown(track.expected, 0.1F);
      if (!track.motion.emerging()) return Box{};
      return grown(track.expected, std::min(0.1F + track.motion.filter().sigma(), 0.5F));
    };
    const auto affinity = [&](const Track& track, const Observation& observation) {
      const Box& box = observation.object->box;
      const float kept = std::max(box.w / track.expected.w, box.h / track.expected.h);
      if (kept < 0.65F || kept > 1.3F || !may_have_label(track, observation) ||
          is_too_weak(track, observation))
        return 0.0F;
      if (track.misses > 0 && !observation.confident && !has_label(track, observation)) return 0.0F;
      const float inside = containment(box, search_area(track));
      return inside < 0.7F ? 0 : inside - std::abs(kept - 1) + appearance_bonus(track, observation);
    };
    run_round(false, Link::iou, search_area, affinity);
  }

  /// How unlike two boxes are in size: 0 for the same. A side that the picture's edge cuts says little.
  [[nodiscard]] float size_change(const Box& a, const Box& b) const {
    float change = 0;
    for (const BoxAxis& axis : kBoxAxes) {
      const bool a_is_less = a.*axis.size < b.*axis.size;
      const bool cut = axis.clipping(a_is_less ? a : b, picture_).any();
      change += std::abs(std::log(a.*axis.size / b.*axis.size)) * (cut ? 0.05F : 1);
    }
    return change;
  }

  /// From one box to the other, by the edges that the picture does not cut.
  [[nodiscard]] Shift offset(const Box& from, const Box& to) const {
    const auto along = [&](const BoxAxis& axis) {
      const Clipping a = axis.clipping(from, picture_);
      const Clipping b = axis.clipping(to, picture_);
      const float start = to.*axis.from - from.*axis.from;
      const float end = start + to.*axis.size - from.*axis.size;
      if ((a.start || b.start) == (a.end || b.end)) return (start + end) / 2;
      return a.start || b.start ? end : start;
    };
    return {along(kBoxAxes[0]), along(kBoxAxes[1])};
  }

  /// For an object that has turned, braked or started to move. At a low frame rate, that can leave no overlap
  /// with its predicted box.
  void match_by_distance(std::predicate<Track> auto selects) {
    const auto gate = [&](const Track& track) {
      const KalmanFilter& filter = track.motion.filter();
      const auto unseen = static_cast<float>(now_ - track.seen_at);
      const float turning = 0.4F * filter.speed() * std::min(unseen, 1.0F);
      // Only a track in sight, or one that stood until a moment ago, can be setting off.
      const float setting_off =
          track.misses == 0 || track.motion.still() ? kStartingGate * unseen * unseen : 0;
      return std::min(kGateBase + kGateSigmas * filter.sigma() + setting_off, kWidestGate) + turning;
    };
    const auto search_area = [&](const Track& track) {
      const bool recent =
          track.misses <= 2 || (!track.motion.still() && now_ - track.seen_at <= kDistanceMatchSeconds);
      if (!track.detector_ran || !has_speed(track) || !recent || !selects(track)) return Box{};
      if (track.motion.leaving() && (track.misses > 0 || !is_trackable(track.expected))) return Box{};
      return grown(track.motion.box(), track.unproven ? kUnprovenGate : gate(track));
    };
    const auto affinity = [&](const Track& track, const Observation& observation) {
      if (!may_have_label(track, observation) || !is_trackable(track.expected)) return 0.0F;
      if ((!observation.confident && track.misses > 0) || is_too_weak(track, observation)) return 0.0F;
      const Box whole = track.motion.box();
      const Box& box = observation.object->box;
      if (track.misses > 0 && track.motion.still() && is_at_edge(box) && !is_at_edge(whole)) return 0.0F;
      // A track that is mostly outside the picture must not take a new object that is coming in.
      if (containment(whole, picture_) < 0.5F &&
          iou(box, track.expected) + iou(box, track.motion.last_place()) <= 0)
        return 0.0F;
      const Shift off = offset(track.expected, box);
      const float far =
          std::hypot(off.x / std::max(whole.w, box.w), off.y / std::max(whole.h, box.h)) / gate(track);
      const float unlike = size_change(track.expected, box) / kMostSizeChange;
      return 1 - far * far - unlike * unlike * 4 - (has_label(track, observation) ? 0 : 2 * kOtherLabelCost) +
             appearance_bonus(track, observation);
    };
    run_round(false, Link::distance, search_area, affinity);
  }

  /// For an object that stopped suddenly, or while it was hidden, so that its prediction has overshot.
  void match_at_last_place(std::predicate<Track> auto selects, float least) {
    const auto search_area = [&](const Track& track) {
      if (!track.confirmed() || !track.detector_ran || !selects(track)) return Box{};
      const Box& last = track.motion.last_place();
      // One that was whole in the last frame may have stopped short of the edge.
      const bool sought =
          track.misses > 0 ? !track.motion.leaving() : area_of(last) >= 0.6F * area_of(track.motion.box());
      return sought ? last : Box{};
    };
    const auto affinity = [&](const Track& track, const Observation& observation) {
      if (!may_have_label(track, observation) || is_too_weak(track, observation)) return 0.0F;
      if (appearance_bonus(track, observation) < 0) return 0.0F;
      return iou(search_area(track), observation.object->box) - least;
    };
    run_round(true, Link::restart, search_area, affinity);
  }

  /// What comes in close to the camera grows faster than the filter can follow, and stays on the edge.
  void match_entering() {
    const auto search_area = [&](const Track& track) {
      const bool sought = track.confirmed() && track.detector_ran && track.misses <= 2 &&
                          !track.at_low_rate(now_) && now_ - track.born_at <= kEnteringSeconds &&
                          is_at_edge(track.last.box);
      return sought ? track.motion.last_place() : Box{};
    };
    const auto affinity = [&](const Track& track, const Observation& observation) {
      const Box& box = observation.object->box;
      const Box& last = track.motion.last_place();
      if (!may_have_label(track, observation) || !is_at_edge(box) || iou(last, box) <= kLeastIou) return 0.0F;
      return containment(last, box) - kSamePlaceIou + appearance_bonus(track, observation);
    };
    run_round(true, Link::restart, search_area, affinity);
  }

  /// With nothing else around, a box of its size and class is the track, however it has turned or jolted.
  void match_lone() {
    // This compares all pairs, which is slow in a crowd, where no object is alone anyway.
    constexpr size_t kFew = 32;
    if (tracks_.size() > kFew || observations_.size() > kFew) return;
    for (Track& track : tracks_) {
      if (!track.confirmed() || track.match != nullptr || !track.detector_ran || track.misses > 0) continue;
      if (!has_speed(track) || track.motion.still() || track.motion.leaving()) continue;
      const Box& last = track.motion.last_place();
      const Box search_area = surroundings(last, kLoneGate);
      const auto is_near = [&](const Observation& other) {
        return may_have_label(track, other) && containment(other.object->box, search_area) > 0.5F;
      };
      const auto is_rival = [&](const Track& other) {
        return &other != &track && other.confirmed() && containment(other.expected, search_area) > 0 &&
               are_confusable(other.key(), track.key());
      };
      if (std::ranges::count_if(observations_, is_near) != 1 || std::ranges::any_of(tracks_, is_rival))
        continue;
      Observation& observation = *std::ranges::find_if(observations_, is_near);
      if (observation.matched || !observation.confident || appearance_bonus(track, observation) < 0) continue;
      if (size_change(last, observation.object->box) > kMostSizeChange / 4) continue;
      observation.matched = true;
      track.match = &observation;
      track.link = Link::distance;
    }
  }

  /// For a track whose place is taken by a box of its size but of an unrelated class.
  void match_relabelled() {
    const auto search_area = [](const Track& track) {
      return track.detector_ran && track.misses == 0 && has_speed(track) ? track.expected : Box{};
    };
    const auto affinity = [&](const Track& track, const Observation& observation) {
      const Box& box = observation.object->box;
      if (observation.object->stage != track.last.stage ||
          same_object_iou(track.key(), observation.key) > 0.8F ||
          size_change(track.expected, box) > kMostSizeChange / 4)
        return 0.0F;
      return iou(track.expected, box) - kLastPlaceIou + appearance_bonus(track, observation);
    };
    run_round(false, Link::iou, search_area, affinity);
  }

  /// If the frame after a leap has no match, the leap joined two objects: the track restarts from the second.
  void undo_leaps() {
    for (Track& track : tracks_) {
      if (!track.unproven || !track.detector_ran || track.match != nullptr || track.confirmed()) continue;
      if (track.misses == 0) {
        // With no unmatched detection in range, the object may only have been missed.
        const Box search_area = surroundings(track.last.box, kLongestLeap);
        const auto offered = [&](const Observation& observation) {
          return !observation.matched && containment(observation.object->box, search_area) > 0;
        };
        if (observations_.size() < BoxIndex::kMostVisited && std::ranges::none_of(observations_, offered))
          continue;
      }
      undo_leap(track);
    }
  }

  void undo_leap(Track& track) const {
    track.motion = MotionModel(track.last.box, picture_, track.seen_at);
    track.motion.predict(now_);
    track.expected = track.last.box;
    track.trail.erase(track.trail.begin(), track.trail.end() - 1);
    track.hits = track.hit_streak = 1;
    track.confident_hits = std::min(track.confident_hits, 1U);
    track.unproven = false;
  }

  /// A third detection proves a leap only if the object has kept its direction and roughly its speed.
  void verify_leaps() {
    for (Track& track : tracks_) {
      if (!track.unproven || track.match == nullptr || track.trail.size() < 2) continue;
      const Detection& first = track.trail[track.trail.size() - 2];
      const Box& box = track.match->object->box;
      const Shift leap = offset(first.box, track.last.box);
      const Shift step = offset(track.last.box, box);
      const auto ratio = static_cast<float>((now_ - track.seen_at) / (track.seen_at - first.ago));
      const float error = std::hypot(step.x - leap.x * ratio, step.y - leap.y * ratio);
      if (error <= 0.6F * ratio * std::hypot(leap.x, leap.y)) continue;
      undo_leap(track);
      track.link = iou(track.last.box, box) > kLeastIou ? Link::distance : Link::leap;
    }
  }

  /// An object that has been seen once has no known speed, and may be anywhere within a few lengths.
  void match_leaps() {
    const auto lengths = [&](const Track& track, const Box& box) {
      const Shift off = offset(track.expected, box);
      return std::hypot(off.x, off.y) / std::max(length_of(track.expected), length_of(box));
    };
    const auto search_area = [&](const Track& track) {
      if (!track.detector_ran || has_speed(track) || track.misses > (track.at_low_rate(now_) ? 2 : 1))
        return Box{};
      return surroundings(track.expected, kLongestLeap);
    };
    std::vector<unsigned> track_choices(tracks_.size());
    std::vector<unsigned> observation_choices(observations_.size());
    const auto affinity = [&](const Track& track, const Observation& observation) {
      if (!may_have_label(track, observation) || !is_trackable(track.expected)) return 0.0F;
      const float far = lengths(track, observation.object->box);
      const bool both_confident = observation.confident && track.confident_hits > 0;
      const bool one_confident = !track.confirmed() && (observation.confident || track.confident_hits > 0);
      float gate = one_confident ? kUnsureLeap : 1;
      if (both_confident && (!track.confirmed() || track.misses == 0)) gate = kLongestLeap;
      const float unlike = size_change(track.expected, observation.object->box) / kMostSizeChange;
      const float value = 1 - far / gate - unlike -
                          (has_label(track, observation) ? 0 : 2 * kOtherLabelCost) -
                          (backs_out(track, observation.object->box) ? kBackingOutCost : 0) +
                          appearance_bonus(track, observation);
      if (value > 0) {
        ++track_choices[static_cast<size_t>(&track - tracks_.data())];
        ++observation_choices[static_cast<size_t>(&observation - observations_.data())];
      }
      return value;
    };
    run_round(false, Link::leap, search_area, affinity);

    // A leap needs no proof if it is short, or if the rate is low and there was no other choice.
    for (size_t row = 0; row < tracks_.size(); ++row) {
      Track& track = tracks_[row];
      if (track.match == nullptr || track.link != Link::leap) continue;
      const Box& box = track.match->object->box;
      const bool lone = track_choices[row] == 1 &&
                        observation_choices[static_cast<size_t>(track.match - observations_.data())] == 1;
      const bool alike = size_change(track.expected, box) < 0.6F;
      const bool plausible = lone && alike && track.match->confident && track.confident_hits > 0 &&
                             track.at_low_rate(now_) && lengths(track, box) < 3;
      if (plausible || iou(grown(track.expected, 0.1F), box) > 0.15F) track.link = Link::distance;
    }
  }

  void mark_shared() {
    const BoxIndex index(tracks_, [](const Track& track) {
      const bool missed =
          track.confirmed() && track.match == nullptr && track.detector_ran && !track.motion.still();
      return missed ? std::optional(track.expected) : std::nullopt;
    });
    for (Observation& observation : observations_) {
      index.near(observation.object->box, [&](const BoxIndex::Entry& entry) {
        observation.shared = observation.shared || iou(entry.box, observation.object->box) > kSharedIou;
      });
    }
  }

  /// One round, among the tracks and detections that are still unmatched. `search_area(track)` is where to
  /// look for a track, or an empty box to leave it out. An `affinity(track, observation)` of 0 or less
  /// forbids a pair.
  void run_round(bool confident_only, Link link, auto search_area, auto affinity) {
    std::vector<std::pair<size_t, Box>> sought;
    for (size_t row = 0; row < tracks_.size(); ++row) {
      const Track& track = tracks_[row];
      const Box box = track.match != nullptr || (track.clutter && clutter_done_) ? Box{} : search_area(track);
      if (is_trackable(box)) sought.emplace_back(row, box);
    }
    if (sought.empty()) return;
    const BoxIndex index(observations_, [&](const Observation& observation) {
      const bool open = !observation.matched && (observation.confident || !confident_only);
      return open ? std::optional(observation.object->box) : std::nullopt;
    });

    std::vector<Pairing> pairs;
    const auto add_pairs = [&](size_t row, const Box& box, size_t most) {
      const auto first = std::ssize(pairs);
      const auto add_pair = [&](const BoxIndex::Entry& entry) {
        const float value = affinity(tracks_[row], observations_[entry.index]);
        if (value > 0) pairs.push_back({row, entry.index, value});
      };
      const bool complete =
          index.near(box, add_pair, [&](const auto& entry) { return observations_[entry.index].matched; });
      const auto last = pairs.begin() + std::min(first + static_cast<ptrdiff_t>(most), std::ssize(pairs));
      std::ranges::nth_element(pairs.begin() + first, last, pairs.end(), std::greater(), &Pairing::affinity);
      pairs.erase(last, pairs.end());
      return complete;
    };
    const auto accept = [&](const Pairing& pair) {
      tracks_[pair.row].match = &observations_[pair.column];
      tracks_[pair.row].link = link;
      observations_[pair.column].matched = true;
    };

    size_t done = 0;
    while (done < sought.size() && add_pairs(sought[done].first, sought[done].second, kMostPairs)) ++done;
    if (done == sought.size()) {
      std::ranges::for_each(hungarian(pairs), accept);
      return;
    }
    // Where hundreds of boxes overlap, the best assignment is slow to find and means little. Match greedily
    // instead, starting with the tracks that have the fewest misses.
    std::ranges::stable_sort(sought, {}, [&](const auto& one) { return tracks_[one.first].misses; });
    for (const auto& [row, box] : sought) {
      pairs.clear();
      add_pairs(row, box, 1);
      if (!pairs.empty()) accept(pairs[0]);
    }
  }

  std::span<Track> tracks_;
  std::span<Observation> observations_;
  Box picture_;
  double now_;
  bool clutter_done_ = false;
};

}  // namespace

void associate(std::span<Track> tracks, std::span<Observation> observations, const Box& picture, double now) {
  Association(tracks, observations, picture, now).run();
}

}  // namespace sluice
