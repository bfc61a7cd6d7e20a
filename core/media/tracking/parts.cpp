#include "core/media/tracking/parts.hpp"

#include <algorithm>
#include <cmath>

#include "core/media/tracking/box_index.hpp"

namespace sluice {
namespace {

// A track's score rises by the seconds that it is inside another, and falls by those that it is not.
constexpr double kHighestScore = 2;
constexpr double kLowestScore = -1;

bool move_together(const Track& part, const Track& whole) {
  const Shift ours = part.motion.filter().velocity();
  const Shift theirs = whole.motion.filter().velocity();
  return whole.motion.filter().speed() > 0.2F &&
         std::hypot(ours.x - theirs.x, ours.y - theirs.y) < 0.3F * std::hypot(theirs.x, theirs.y);
}

bool belongs_to(const Track& part, const Track& whole, const Box& around) {
  const Box& box = part.last.box;
  const bool named = part.key().role == Role::part;
  if (part.key() == whole.key() || containment(box, around) < (named ? 0.7F : 0.85F)) return false;
  if (area_of(box) > (named ? 0.9F : 0.5F) * area_of(around)) return false;
  if (named || whole.key().role == Role::person) return true;
  return part.key().role != Role::vehicle && move_together(part, whole);
}

}  // namespace

bool awaits_whole(const Track& track, double now) {
  constexpr double kLongestWait = 2;  // seconds
  return track.key().role == Role::part && !track.part_of && now - track.born_at < kLongestWait;
}

void find_parts(std::span<Track> tracks, double seconds) {
  const auto may_be_part = [](const Track& track) {
    return track.match != nullptr && !track.independent && track.key().role != Role::person &&
           track.key().role != Role::mount;
  };
  if (std::ranges::none_of(tracks, may_be_part)) return;
  const BoxIndex index(tracks, [](const Track& track) -> std::optional<Box> {
    if (track.confident_hits == 0 || (track.misses > 0 && !track.confirmed()) || track.misses > 2) return {};
    return track.match != nullptr ? track.last.box : track.expected;
  });

  for (Track& track : tracks) {
    if (!may_be_part(track)) continue;
    const Track* whole = nullptr;
    index.near(track.last.box, [&](const BoxIndex::Entry& entry) {
      const Track& other = tracks[entry.index];
      // Someone in front of a bus is inside its box too, but the face is the person's.
      const bool nearer = whole == nullptr || area_of(entry.box) < area_of(whole->last.box);
      if (nearer && belongs_to(track, other, entry.box)) whole = &other;
    });
    const bool named = track.key().role == Role::part;
    // A face belongs to a person as soon as one is found around it.
    if (named && whole != nullptr) track.part_score = std::max(track.part_score, 0.0);
    const double step = std::clamp(seconds, 0.01, 0.5);
    track.part_score =
        std::clamp(track.part_score + (whole != nullptr ? step : -step), kLowestScore, kHighestScore);
    track.independent = !named && track.part_score <= kLowestScore;
    if (track.part_score <= 0) {
      track.part_of.reset();
    } else if (whole != nullptr) {
      track.part_of = whole->vote.winner().name;
    }
  }
}

}  // namespace sluice
