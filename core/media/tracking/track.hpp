#pragma once

#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include "core/media/results/results.hpp"
#include "core/media/tracking/label_vote.hpp"
#include "core/media/tracking/motion.hpp"

// The tracker's working state, which its steps share.

namespace sluice {

/// An object's confidence, in a form that can be sorted by.
inline float rank_of(const Object& object) { return std::isnan(object.confidence) ? 0 : object.confidence; }

/// The cosine between embeddings that says nothing either way.
inline constexpr float kNeutralLikeness = 0.4F;

/// The cosine between two embeddings of length 1.
inline float likeness(const std::vector<float>& a, const std::vector<float>& b) {
  if (a.empty() || a.size() != b.size()) return kNeutralLikeness;
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F);
}

/// One object of the current frame.
struct Sighting {
  Object* object = nullptr;
  ClassKey key;
  std::vector<float> embedding;  ///< of length 1, or empty
  bool confident = false;
  bool weak = false;  ///< far less confident than this detector usually is
  bool alone = true;  ///< no box of another class covers much of it
  bool matched = false;
  bool shared = false;  ///< a track that got no sighting fits it too, so it may box both
};

struct Track {
  /// How a sighting was tied to a track.
  enum class Link : uint8_t {
    overlap,
    swerve,   ///< near where it was expected
    leap,     ///< far away, on little evidence: the next sighting must bear it out
    restart,  ///< by its looks or its last place, so that its speed is not known
  };

  Motion motion;
  uint64_t id = 0;  ///< 0 until it is confirmed
  Object last;      ///< as it was last reported
  Box fitted;       ///< where the filter put it then
  Box expected;     ///< the part of it that should be in this frame's picture
  LabelVote vote;
  std::vector<float> embedding;  ///< the running mean, of length 1
  double born_at = 0;
  double seen_at = 0;
  double missed_at = 0;  ///< when its detector last looked and did not see it
  uint64_t hits = 0;     ///< sightings in all
  unsigned run = 0;      ///< sightings in a row
  unsigned misses = 0;   ///< frames since the last sighting in which its detector ran
  uint64_t hits_alone = 0;
  unsigned confident_hits = 0;
  bool unproven = false;  ///< its last link was a leap
  /// Until it is confirmed: its sightings, with the time of each in place of `ago`.
  std::vector<Detection> trail;
  double displaced_for = 0;  ///< seconds for which, while it was hidden, another has stood in its place

  // Whether it may be no person at all: see clutter.hpp.
  Box origin;  ///< its first box, moved with the camera since
  double mean_confidence = 0;
  bool moved = false;
  bool sure = false;
  bool faint = false;    ///< it must move, or score better, before it gets an id
  bool fixture = false;  ///< it is faint and stands still, so it is followed with no id

  // Whether it belongs to another object: see parts.hpp.
  double part_score = 0;
  std::optional<ClassName> part_of;
  bool independent = false;

  // Of the current frame.
  bool looked_for = false;  ///< every stage that gave it has run
  Sighting* sighting = nullptr;
  Link link = Link::overlap;

  [[nodiscard]] bool confirmed() const { return id != 0; }
  /// Its class, by the vote so far.
  [[nodiscard]] const ClassKey& key() const { return vote.winner().key; }
  /// Whether its detector has run seldom since it was last seen: see kLowRateStep.
  [[nodiscard]] bool at_low_rate(double now) const { return (now - seen_at) / (misses + 1) >= kLowRateStep; }
};

}  // namespace sluice
