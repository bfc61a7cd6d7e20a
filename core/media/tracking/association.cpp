#include "core/media/tracking/association.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/media/tracking/assignment.hpp"
#include "core/media/tracking/box_index.hpp"

namespace sluice {
namespace {

using Link = Track::Link;

constexpr float kSureLikeness = 0.7F;  ///< a cosine between embeddings
// The least intersection over union (IoU) for a track and a sighting.
constexpr float kFirstIou = 0.2F;
constexpr float kSecondIou = 0.3F;
constexpr float kYoungIou = 0.4F;
constexpr float kStillIou = 0.4F;
constexpr float kWeakIou = 0.5F;
constexpr float kLastPlaceIou = 0.5F;
constexpr float kSamePlaceIou = 0.7F;
constexpr float kSharedIou = 0.35F;
// What else counts for or against a pair, on the scale of IoU.
constexpr float kLikenessWeight = 2;
constexpr float kSigmaWeight = 0.3F;
constexpr float kHeightWeight = 0.4F;
constexpr float kHiddenCost = 0.1F;
constexpr float kOtherLabelCost = 0.1F;
// How far off its path a track is sought, in its own sizes.
constexpr float kReachBase = 0.35F;
constexpr float kReachSigma = 2;
constexpr float kReachMost = 2;
constexpr float kSettingOff = 3;  ///< for each second squared
constexpr float kProofReach = 0.5F;
/// For how long after it was last seen.
constexpr double kSwerveSeconds = 0.5;
/// The `size_change` at which a leap is impossible. A swerve allows half.
constexpr float kMostSizeChange = 1.5F;
/// After so many seconds, a hidden track yields its place to any that drives up to it.
constexpr double kLongHidden = 2;
/// How far an object with no known speed is sought, in its own lengths.
constexpr float kLongestLeap = 5;
constexpr float kUnsureLeap = 3;  ///< if only one of the two sightings is confident
/// How far a track with nothing else around is sought, in its own lengths.
constexpr float kLoneReach = 1.5F;
constexpr double kEnteringSeconds = 1;
/// A step under this share of its size may be noise.
constexpr float kLeastStep = 0.15F;
constexpr float kBackingOutCost = 0.3F;
/// The best few sightings for a track are all that can matter.
constexpr size_t kMostOffers = 8;

float likeness_gain(const Track& track, const Sighting& sighting) {
  return kLikenessWeight * (likeness(track.embedding, sighting.embedding) - kNeutralLikeness);
}

bool has_label(const Track& track, const Sighting& sighting) {
  return sighting.key == track.key() || track.vote.favours(sighting.key);
}

bool may_have_label(const Track& track, const Sighting& sighting) {
  return has_label(track, sighting) ||
         (sighting.object->stage == track.last.stage && are_confusable(track.key(), sighting.key));
}

bool has_speed(const Track& track) { return track.hits >= 2; }

class Association {
 public:
  Association(std::span<Track> tracks, std::span<Sighting> sightings, const Box& picture, double now)
      : tracks_(tracks), sightings_(sightings), picture_(picture), now_(now) {}

  void run() {
    const auto long_hidden = [&](const Track& track) {
      return track.misses > 2 && track.motion.still() && now_ - track.seen_at > kLongHidden;
    };
    const auto confirmed = [&](const Track& track) { return track.confirmed() && !long_hidden(track); };
    const auto tentative = [](const Track& track) { return !track.confirmed(); };
    match_fixtures();
    match_by_overlap(confirmed, true, kFirstIou);
    match_by_overlap(confirmed, false, kSecondIou);  // partly hidden, so less confident
    match_at_last_place([](const Track& track) { return track.misses == 0; }, kSamePlaceIou);
    match_by_overlap(long_hidden, false, kFirstIou);
    match_by_appearance();
    match_by_overlap([&](const Track& track) { return tentative(track) && has_speed(track); }, false,
                     kYoungIou);
    match_partly_hidden([](const Track& track) { return track.misses == 0; });
    match_swerves([&](const Track& track) { return track.misses == 0 && track.at_low_rate(now_); });
    take_back_leaps();
    match_by_overlap(tentative, false, kYoungIou);
    match_partly_hidden([](const Track& track) { return track.misses > 0; });
    match_swerves([](const Track& /*track*/) { return true; });
    match_at_last_place([](const Track& /*track*/) { return true; }, kLastPlaceIou);
    match_entering();
    match_lone();
    match_relabelled();
    match_leaps();
    check_leaps();
    mark_shared();
  }

 private:
  [[nodiscard]] bool is_at_edge(const Box& box) const {
    return std::ranges::any_of(kBoxAxes,
                               [&](const BoxAxis& axis) { return axis.clipping(box, picture_).any(); });
  }

  /// At a high rate, a track that is out of sight can afford to wait for a good box.
  [[nodiscard]] bool is_too_weak(const Track& track, const Sighting& sighting) const {
    return sighting.weak && track.misses > 0 && !track.at_low_rate(now_) && !track.motion.still();
  }

  /// What has just appeared near an edge is coming in. At a low rate, a box that is further out is more
  /// likely the next in a queue.
  [[nodiscard]] bool backs_out(const Track& track, const Box& box) const {
    if (track.confirmed() || has_speed(track) || !track.at_low_rate(now_)) return false;
    return std::ranges::any_of(kBoxAxes, [&](const BoxAxis& axis) {
      const Clipping clipping = axis.clipping(box, picture_);
      const float step = offset(track.expected, box).*axis.shift / track.expected.*axis.size;
      return clipping.start != clipping.end && (clipping.start ? -step : step) > kLeastStep;
    });
  }

  void match_by_overlap(std::predicate<Track> auto takes, bool confident_only, float least) {
    const auto area = [&](const Track& track) { return takes(track) ? track.expected : Box{}; };
    const auto gain = [&](const Track& track, const Sighting& sighting) {
      const Box& box = sighting.object->box;
      const float shared = iou(track.expected, box);
      if (shared <= least || backs_out(track, box)) return 0.0F;
      float cost = least;
      if (!track.looked_for || !may_have_label(track, sighting)) {
        if (shared <= same_object_iou(track.key(), sighting.key)) return 0.0F;
      }
      if (!has_label(track, sighting)) cost += kOtherLabelCost;
      if (track.misses > 0 && track.motion.still()) {
        if (shared <= kStillIou) return 0.0F;
        cost += kHiddenCost;
      } else if (track.misses > 0) {
        if (is_too_weak(track, sighting) && shared <= kWeakIou) return 0.0F;
        // The longer a track is out of sight, the likelier that a box in its place is someone else's.
        cost += kSigmaWeight * track.motion.filter().sigma();
      }
      cost += kHeightWeight * (1 - std::min(box.h, track.expected.h) / std::max(box.h, track.expected.h));
      return shared - cost + likeness_gain(track, sighting);
    };
    match(confident_only, Link::overlap, area, gain);
  }

  /// A fixture has first call on the box in its place and takes no other, so that it never swaps with a
  /// passer.
  void match_fixtures() {
    const auto area = [](const Track& track) { return track.fixture ? track.expected : Box{}; };
    const auto gain = [](const Track& track, const Sighting& sighting) {
      return has_label(track, sighting) ? iou(track.expected, sighting.object->box) - kSamePlaceIou : 0;
    };
    match(false, Link::overlap, area, gain);
    fixtures_done_ = true;
  }

  /// Back in sight, somewhere else.
  void match_by_appearance() {
    const auto area = [&](const Track& track) {
      return track.confirmed() && track.looked_for && !track.embedding.empty() ? grown(picture_, 1) : Box{};
    };
    const auto gain = [](const Track& track, const Sighting& sighting) {
      return has_label(track, sighting) ? likeness(track.embedding, sighting.embedding) - kSureLikeness : 0;
    };
    match(true, Link::restart, area, gain);
  }

  /// A strip of an object that stands behind something, or is coming out from behind it.
  void match_partly_hidden(std::predicate<Track> auto takes) {
    const auto area = [&](const Track& track) {
      if (!track.confirmed() || !track.looked_for || !takes(track)) return Box{};
      if (track.motion.still()) return grown(track.expected, 0.1F);
      if (!track.motion.emerging()) return Box{};
      return grown(track.expected, std::min(0.1F + track.motion.filter().sigma(), 0.5F));
    };
    const auto gain = [&](const Track& track, const Sighting& sighting) {
      const Box& box = sighting.object->box;
      const float kept = std::max(box.w / track.expected.w, box.h / track.expected.h);
      if (kept < 0.65F || kept > 1.3F || !may_have_label(track, sighting) || is_too_weak(track, sighting))
        return 0.0F;
      if (track.misses > 0 && !sighting.confident && !has_label(track, sighting)) return 0.0F;
      const float inside = containment(box, area(track));
      return inside < 0.7F ? 0 : inside - std::abs(kept - 1) + likeness_gain(track, sighting);
    };
    match(false, Link::overlap, area, gain);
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

  /// Off its path: it has turned, braked or set off, which at a low rate leaves no overlap.
  void match_swerves(std::predicate<Track> auto takes) {
    const auto reach = [&](const Track& track) {
      const KalmanFilter& filter = track.motion.filter();
      const auto unseen = static_cast<float>(now_ - track.seen_at);
      const float turning = 0.4F * filter.speed() * std::min(unseen, 1.0F);
      // Only a track in sight, or one that stood until a moment ago, can be setting off.
      const float setting_off = track.misses == 0 || track.motion.still() ? kSettingOff * unseen * unseen : 0;
      return std::min(kReachBase + kReachSigma * filter.sigma() + setting_off, kReachMost) + turning;
    };
    const auto area = [&](const Track& track) {
      const bool recent =
          track.misses <= 2 || (!track.motion.still() && now_ - track.seen_at <= kSwerveSeconds);
      if (!track.looked_for || !has_speed(track) || !recent || !takes(track)) return Box{};
      if (track.motion.leaving() && (track.misses > 0 || !can_be_followed(track.expected))) return Box{};
      return grown(track.motion.box(), track.unproven ? kProofReach : reach(track));
    };
    const auto gain = [&](const Track& track, const Sighting& sighting) {
      if (!may_have_label(track, sighting) || !can_be_followed(track.expected)) return 0.0F;
      if ((!sighting.confident && track.misses > 0) || is_too_weak(track, sighting)) return 0.0F;
      const Box whole = track.motion.box();
      const Box& box = sighting.object->box;
      if (track.misses > 0 && track.motion.still() && is_at_edge(box) && !is_at_edge(whole)) return 0.0F;
      // What should be on its way out has not turned about: this is another, coming in.
      if (containment(whole, picture_) < 0.5F &&
          iou(box, track.expected) + iou(box, track.motion.last_place()) <= 0)
        return 0.0F;
      const Shift off = offset(track.expected, box);
      const float far =
          std::hypot(off.x / std::max(whole.w, box.w), off.y / std::max(whole.h, box.h)) / reach(track);
      const float unlike = size_change(track.expected, box) / kMostSizeChange;
      return 1 - far * far - unlike * unlike * 4 - (has_label(track, sighting) ? 0 : 2 * kOtherLabelCost) +
             likeness_gain(track, sighting);
    };
    match(false, Link::swerve, area, gain);
  }

  /// It stopped dead, or just as it went out of sight, and its prediction has run on without it.
  void match_at_last_place(std::predicate<Track> auto takes, float least) {
    const auto area = [&](const Track& track) {
      if (!track.confirmed() || !track.looked_for || !takes(track)) return Box{};
      const Box& last = track.motion.last_place();
      // One that was whole in the last frame may have stopped short of the edge.
      const bool sought =
          track.misses > 0 ? !track.motion.leaving() : area_of(last) >= 0.6F * area_of(track.motion.box());
      return sought ? last : Box{};
    };
    const auto gain = [&](const Track& track, const Sighting& sighting) {
      if (!may_have_label(track, sighting) || is_too_weak(track, sighting)) return 0.0F;
      if (likeness_gain(track, sighting) < 0) return 0.0F;
      return iou(area(track), sighting.object->box) - least;
    };
    match(true, Link::restart, area, gain);
  }

  /// What comes in close to the camera grows faster than the filter can follow, and stays on the edge.
  void match_entering() {
    const auto area = [&](const Track& track) {
      const bool sought = track.confirmed() && track.looked_for && track.misses <= 2 &&
                          !track.at_low_rate(now_) && now_ - track.born_at <= kEnteringSeconds &&
                          is_at_edge(track.last.box);
      return sought ? track.motion.last_place() : Box{};
    };
    const auto gain = [&](const Track& track, const Sighting& sighting) {
      const Box& box = sighting.object->box;
      const Box& last = track.motion.last_place();
      if (!may_have_label(track, sighting) || !is_at_edge(box) || iou(last, box) <= kFirstIou) return 0.0F;
      return containment(last, box) - kSamePlaceIou + likeness_gain(track, sighting);
    };
    match(true, Link::restart, area, gain);
  }

  /// With nothing else around, a box of its size and class is the track, however it has turned or jolted.
  void match_lone() {
    // Each pair is looked at, and a crowd has no lone objects.
    constexpr size_t kFew = 32;
    if (tracks_.size() > kFew || sightings_.size() > kFew) return;
    for (Track& track : tracks_) {
      if (!track.confirmed() || track.sighting != nullptr || !track.looked_for || track.misses > 0) continue;
      if (!has_speed(track) || track.motion.still() || track.motion.leaving()) continue;
      const Box& last = track.motion.last_place();
      const Box area = surroundings(last, kLoneReach);
      const auto is_near = [&](const Sighting& other) {
        return may_have_label(track, other) && containment(other.object->box, area) > 0.5F;
      };
      const auto is_rival = [&](const Track& other) {
        return &other != &track && other.confirmed() && containment(other.expected, area) > 0 &&
               are_confusable(other.key(), track.key());
      };
      if (std::ranges::count_if(sightings_, is_near) != 1 || std::ranges::any_of(tracks_, is_rival)) continue;
      Sighting& sighting = *std::ranges::find_if(sightings_, is_near);
      if (sighting.matched || !sighting.confident || likeness_gain(track, sighting) < 0) continue;
      if (size_change(last, sighting.object->box) > kMostSizeChange / 4) continue;
      sighting.matched = true;
      track.sighting = &sighting;
      track.link = Link::swerve;
    }
  }

  /// A track vanishes, and a box of its size but of an unlike class appears on its path.
  void match_relabelled() {
    const auto area = [](const Track& track) {
      return track.looked_for && track.misses == 0 && has_speed(track) ? track.expected : Box{};
    };
    const auto gain = [&](const Track& track, const Sighting& sighting) {
      const Box& box = sighting.object->box;
      if (sighting.object->stage != track.last.stage || same_object_iou(track.key(), sighting.key) > 0.8F ||
          size_change(track.expected, box) > kMostSizeChange / 4)
        return 0.0F;
      return iou(track.expected, box) - kLastPlaceIou + likeness_gain(track, sighting);
    };
    match(false, Link::overlap, area, gain);
  }

  /// A leap that the next frame does not bear out joined two different things. The track starts anew from the
  /// second.
  void take_back_leaps() {
    for (Track& track : tracks_) {
      if (!track.unproven || !track.looked_for || track.sighting != nullptr || track.confirmed()) continue;
      if (track.misses == 0) {
        // It may only have been missed, unless something is there for it to go on to.
        const Box area = surroundings(track.last.box, kLongestLeap);
        const auto offered = [&](const Sighting& sighting) {
          return !sighting.matched && containment(sighting.object->box, area) > 0;
        };
        if (sightings_.size() < BoxIndex::kMostVisited && std::ranges::none_of(sightings_, offered)) continue;
      }
      take_back_leap(track);
    }
  }

  void take_back_leap(Track& track) const {
    track.motion = Motion(track.last.box, picture_, track.seen_at);
    track.motion.predict(now_);
    track.expected = track.last.box;
    track.trail.erase(track.trail.begin(), track.trail.end() - 1);
    track.hits = track.run = 1;
    track.confident_hits = std::min(track.confident_hits, 1U);
    track.unproven = false;
  }

  /// A third sighting bears a leap out only if the object has gone on the same way at about the same speed.
  void check_leaps() {
    for (Track& track : tracks_) {
      if (!track.unproven || track.sighting == nullptr || track.trail.size() < 2) continue;
      const Detection& first = track.trail[track.trail.size() - 2];
      const Box& box = track.sighting->object->box;
      const Shift leap = offset(first.box, track.last.box);
      const Shift step = offset(track.last.box, box);
      const auto ratio = static_cast<float>((now_ - track.seen_at) / (track.seen_at - first.ago));
      const float error = std::hypot(step.x - leap.x * ratio, step.y - leap.y * ratio);
      if (error <= 0.6F * ratio * std::hypot(leap.x, leap.y)) continue;
      take_back_leap(track);
      track.link = iou(track.last.box, box) > kFirstIou ? Link::swerve : Link::leap;
    }
  }

  /// An object that has been seen once has no known speed, and may be anywhere within a few lengths.
  void match_leaps() {
    const auto lengths = [&](const Track& track, const Box& box) {
      const Shift off = offset(track.expected, box);
      return std::hypot(off.x, off.y) / std::max(length_of(track.expected), length_of(box));
    };
    const auto area = [&](const Track& track) {
      if (!track.looked_for || has_speed(track) || track.misses > (track.at_low_rate(now_) ? 2 : 1))
        return Box{};
      return surroundings(track.expected, kLongestLeap);
    };
    std::vector<unsigned> track_choices(tracks_.size());
    std::vector<unsigned> sighting_choices(sightings_.size());
    const auto gain = [&](const Track& track, const Sighting& sighting) {
      if (!may_have_label(track, sighting) || !can_be_followed(track.expected)) return 0.0F;
      const float far = lengths(track, sighting.object->box);
      const bool both_confident = sighting.confident && track.confident_hits > 0;
      const bool one_confident = !track.confirmed() && (sighting.confident || track.confident_hits > 0);
      float reach = one_confident ? kUnsureLeap : 1;
      if (both_confident && (!track.confirmed() || track.misses == 0)) reach = kLongestLeap;
      const float unlike = size_change(track.expected, sighting.object->box) / kMostSizeChange;
      const float value = 1 - far / reach - unlike - (has_label(track, sighting) ? 0 : 2 * kOtherLabelCost) -
                          (backs_out(track, sighting.object->box) ? kBackingOutCost : 0) +
                          likeness_gain(track, sighting);
      if (value > 0) {
        ++track_choices[static_cast<size_t>(&track - tracks_.data())];
        ++sighting_choices[static_cast<size_t>(&sighting - sightings_.data())];
      }
      return value;
    };
    match(false, Link::leap, area, gain);

    // A link needs no proof if it is short, or if the rate is low and there was no other choice.
    for (size_t row = 0; row < tracks_.size(); ++row) {
      Track& track = tracks_[row];
      if (track.sighting == nullptr || track.link != Link::leap) continue;
      const Box& box = track.sighting->object->box;
      const bool lone = track_choices[row] == 1 &&
                        sighting_choices[static_cast<size_t>(track.sighting - sightings_.data())] == 1;
      const bool alike = size_change(track.expected, box) < 0.6F;
      const bool plausible = lone && alike && track.sighting->confident && track.confident_hits > 0 &&
                             track.at_low_rate(now_) && lengths(track, box) < 3;
      if (plausible || iou(grown(track.expected, 0.1F), box) > 0.15F) track.link = Link::swerve;
    }
  }

  void mark_shared() {
    const BoxIndex index(tracks_, [](const Track& track) {
      const bool missed =
          track.confirmed() && track.sighting == nullptr && track.looked_for && !track.motion.still();
      return missed ? std::optional(track.expected) : std::nullopt;
    });
    for (Sighting& sighting : sightings_) {
      index.near(sighting.object->box, [&](const BoxIndex::Entry& entry) {
        sighting.shared = sighting.shared || iou(entry.box, sighting.object->box) > kSharedIou;
      });
    }
  }

  /// One round, among the tracks and sightings that earlier rounds left. `area(track)` is where to look for a
  /// track, or an empty box to leave it out. `gain(track, sighting)` is not over 0 for a pair that must not
  /// be made.
  template <class Area, class Gain>
  void match(bool confident_only, Link link, Area area, Gain gain) {
    std::vector<std::pair<size_t, Box>> sought;
    for (size_t row = 0; row < tracks_.size(); ++row) {
      const Track& track = tracks_[row];
      const Box box = track.sighting != nullptr || (track.fixture && fixtures_done_) ? Box{} : area(track);
      if (can_be_followed(box)) sought.emplace_back(row, box);
    }
    if (sought.empty()) return;
    const BoxIndex index(sightings_, [&](const Sighting& sighting) {
      const bool open = !sighting.matched && (sighting.confident || !confident_only);
      return open ? std::optional(sighting.object->box) : std::nullopt;
    });

    std::vector<Pairing> offers;
    const auto add_offers = [&](size_t row, const Box& box, size_t most) {
      const auto first = std::ssize(offers);
      const auto offer = [&](const BoxIndex::Entry& entry) {
        const float value = gain(tracks_[row], sightings_[entry.index]);
        if (value > 0) offers.push_back({row, entry.index, value});
      };
      const bool complete =
          index.near(box, offer, [&](const auto& entry) { return sightings_[entry.index].matched; });
      const auto last = offers.begin() + std::min(first + static_cast<ptrdiff_t>(most), std::ssize(offers));
      std::ranges::nth_element(offers.begin() + first, last, offers.end(), std::greater(), &Pairing::gain);
      offers.erase(last, offers.end());
      return complete;
    };
    const auto accept = [&](const Pairing& pair) {
      tracks_[pair.row].sighting = &sightings_[pair.column];
      tracks_[pair.row].link = link;
      sightings_[pair.column].matched = true;
    };

    size_t done = 0;
    while (done < sought.size() && add_offers(sought[done].first, sought[done].second, kMostOffers)) ++done;
    if (done == sought.size()) {
      std::ranges::for_each(hungarian(offers), accept);
      return;
    }
    // In a heap of boxes the best assignment is slow to find and means little: each track takes its pick,
    // those in sight first.
    std::ranges::stable_sort(sought, {}, [&](const auto& one) { return tracks_[one.first].misses; });
    for (const auto& [row, box] : sought) {
      offers.clear();
      add_offers(row, box, 1);
      if (!offers.empty()) accept(offers[0]);
    }
  }

  std::span<Track> tracks_;
  std::span<Sighting> sightings_;
  Box picture_;
  double now_;
  bool fixtures_done_ = false;
};

}  // namespace

void associate(std::span<Track> tracks, std::span<Sighting> sightings, const Box& picture, double now) {
  Association(tracks, sightings, picture, now).run();
}

}  // namespace sluice
