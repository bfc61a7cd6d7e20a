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

/// An object's confidence, with 0 for NaN so that it can be sorted by.
inline float score_of(const Object& object) { return std::isnan(object.confidence) ? 0 : object.confidence; }

/// The cosine similarity that counts neither for nor against a match.
inline constexpr float kNeutralSimilarity = 0.4F;

/// Of two embeddings of length 1. Neutral if either is missing.
inline float cosine_similarity(const std::vector<float>& a, const std::vector<float>& b) {
  if (a.empty() || a.size() != b.size()) return kNeutralSimilarity;
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F);
}

/// A detection of the current frame, with what the tracker works out about it.
struct Observation {
  Object* object = nullptr;
  ClassKey key;
  std::vector<float> embedding;  ///< of length 1, or empty
  bool confident = false;        ///< it scores enough to start a track
  bool weak = false;             ///< far less confident than this detector usually is
  bool alone = true;             ///< no box of another class covers much of it
  bool matched = false;
  bool shared = false;  ///< an unmatched track fits it too, so the box may cover two objects
};

struct Track {
  /// What a track's match rests on.
  enum class Link : uint8_t {
    iou,       ///< overlap with the predicted box
    distance,  ///< nearness to it
    leap,      ///< a long-range guess for a track with no known speed, which the next detection must prove
    restart,   ///< appearance or its last place, so that its speed is not known
  };

  MotionModel motion;
  uint64_t id = 0;  ///< 0 until it is confirmed
  Object last;      ///< as it was last reported
  Box filtered;     ///< the Kalman filter's box at that time
  Box expected;     ///< the predicted box, clipped to the picture
  LabelVote vote;
  std::vector<float> embedding;  ///< the running mean, of length 1
  double born_at = 0;
  double seen_at = 0;
  double missed_at = 0;     ///< when its detector last looked and did not see it
  uint64_t hits = 0;        ///< detections in all
  unsigned hit_streak = 0;  ///< detections in a row
  unsigned misses = 0;      ///< frames since the last detection in which its detector ran
  uint64_t hits_alone = 0;  ///< detections that were `alone`
  unsigned confident_hits = 0;
  bool unproven = false;  ///< its last link was a leap
  /// Until it is confirmed: its detections, with the time of each in place of `ago`.
  std::vector<Detection> trail;
  double displaced_for = 0;  ///< seconds for which, while it was hidden, another has stood in its place

  // Whether it may be no person at all: see clutter.hpp.
  Box origin;  ///< its first box, moved with the camera since
  double mean_confidence = 0;
  bool moved = false;
  bool trusted = false;  ///< it has scored well for long enough never to be judged again
  bool faint = false;    ///< it must move, or score better, before it gets an id
  bool clutter = false;  ///< it is faint and stands still, so it is followed with no id

  // Whether it belongs to another object: see parts.hpp.
  double part_score = 0;
  std::optional<ClassName> part_of;
  bool independent = false;

  // Of the current frame.
  bool detector_ran = false;  ///< every stage that gave it has run
  Observation* match = nullptr;
  Link link = Link::iou;

  [[nodiscard]] bool confirmed() const { return id != 0; }
  /// Its class, by the vote so far.
  [[nodiscard]] const ClassKey& key() const { return vote.winner().key; }
  /// Whether its detector has run seldom since it was last seen: see kLowRateStep.
  [[nodiscard]] bool at_low_rate(double now) const { return (now - seen_at) / (misses + 1) >= kLowRateStep; }
};

}  // namespace sluice
