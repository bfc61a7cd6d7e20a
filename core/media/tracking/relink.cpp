#include "core/media/tracking/relink.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/media/tracking/assignment.hpp"
#include "core/media/tracking/box_index.hpp"

namespace sluice {
namespace {

// How far from its path a lost object may turn up, in its own lengths: so many for each second, up to a
// limit.
constexpr float kStraySpeed = 1;
constexpr float kLongestStray = 1.5F;
/// The most that the logarithm of its height may differ, and twice that for its width.
constexpr float kMostGrowth = 0.4F;
constexpr size_t kMostPairs = 1000;

/// From a point to the nearest point between two others.
float distance(const Keypoint& point, const Keypoint& from, const Keypoint& to) {
  const float x = to.x - from.x;
  const float y = to.y - from.y;
  const float along = std::clamp(
      ((point.x - from.x) * x + (point.y - from.y) * y) / std::max(x * x + y * y, 1e-6F), 0.0F, 1.0F);
  return std::hypot(from.x + along * x - point.x, from.y + along * y - point.y);
}

/// Whether it came in over an edge of the picture at which `lost` was not.
bool came_in(const Track& newcomer, const Track& lost, const Box& picture, double now) {
  // At a low rate, it may be wholly inside when it is first seen.
  const auto step =
      static_cast<float>(now - newcomer.born_at) / std::max(static_cast<float>(newcomer.hits - 1), 1.0F);
  const Shift velocity = newcomer.motion.filter().velocity();
  Box before = newcomer.origin;
  before.x -= step * velocity.x;
  before.y -= step * velocity.y;
  return std::ranges::any_of(kBoxAxes, [&](const BoxAxis& axis) {
    const bool outside = before.*axis.from < 0 || before.*axis.from + before.*axis.size > picture.*axis.size;
    return (outside || axis.clipping(newcomer.origin, picture).any()) &&
           !axis.clipping(lost.motion.last_place(), picture).any();
  });
}

/// Not over 0 if the two cannot be one object.
float affinity(const Track& lost, const Track& newcomer, const Box& picture, double now) {
  if (lost.seen_at >= newcomer.born_at || !lost.vote.favours(newcomer.key())) return 0;
  if (cosine_similarity(lost.embedding, newcomer.embedding) < kNeutralSimilarity) return 0;
  const Box whole = lost.motion.box();
  if (came_in(newcomer, lost, picture, now)) return 0;
  const Box& box = newcomer.match->object->box;
  const float growth = std::max(std::abs(std::log(box.h / whole.h)), std::abs(std::log(box.w / whole.w)) / 2);
  const float reach =
      length_of(whole) * std::min(kStraySpeed * static_cast<float>(now - lost.seen_at), kLongestStray);
  // It may have stopped anywhere on the way to where it is expected.
  const float off = distance(centre_of(box), centre_of(lost.motion.last_place()), centre_of(whole));
  return 1 - std::hypot(off / reach, growth / kMostGrowth);
}

void take_over(Track& newcomer, Track& lost) {
  newcomer.id = std::exchange(lost.id, 0);
  newcomer.hits += std::exchange(lost.hits, 0);
  newcomer.hits_alone += lost.hits_alone;
  newcomer.born_at = lost.born_at;
  newcomer.vote = lost.vote;
  newcomer.trusted = true;
  newcomer.trail.clear();
}

}  // namespace

void relink(std::span<Track> tracks, std::span<Track* const> newcomers, const Box& picture, double now) {
  if (newcomers.empty()) return;
  const BoxIndex index(newcomers, [](const Track* track) { return track->match->object->box; });

  std::vector<Pairing> pairs;
  for (size_t row = 0; row < tracks.size(); ++row) {
    const Track& lost = tracks[row];
    if (!lost.confirmed() || lost.misses == 0 || lost.motion.leaving()) continue;
    const Box whole = lost.motion.box();
    const Keypoint from = centre_of(lost.motion.last_place());
    const Keypoint to = centre_of(whole);
    const float lengths = std::hypot(to.x - from.x, to.y - from.y) / length_of(whole);
    index.near(surroundings(whole, lengths + kLongestStray), [&](const BoxIndex::Entry& entry) {
      const float value = affinity(lost, *newcomers[entry.index], picture, now);
      if (value > 0) pairs.push_back({row, entry.index, value});
    });
    // With so many possible pairs, position no longer identifies an object.
    if (pairs.size() > kMostPairs) return;
  }
  for (const Pairing& pair : hungarian(pairs)) take_over(*newcomers[pair.column], tracks[pair.row]);
}

}  // namespace sluice
