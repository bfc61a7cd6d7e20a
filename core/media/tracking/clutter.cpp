#include "core/media/tracking/clutter.hpp"

#include <algorithm>
#include <numeric>

#include "core/media/tracking/boxes.hpp"

namespace sluice {
namespace {

/// A track has moved once its IoU with its first box is under this.
constexpr float kMovedIou = 0.4F;
constexpr double kUsualCount = 50;  ///< about how many detections the usual confidence is the mean of
/// A track whose mean confidence is good over so many detections is never doubted again.
constexpr uint64_t kProvingHits = 5;

}  // namespace

void ClutterFilter::see(Track& track) {
  const Object& object = *track.match->object;
  const double confidence = score_of(object);
  track.mean_confidence += (confidence - track.mean_confidence) / static_cast<double>(track.hits);
  track.moved = track.moved || iou(track.origin, track.motion.box()) < kMovedIou;
  track.faint = false;
  if (track.key().role != Role::person) return;
  if (track.moved && track.confirmed()) {
    Mean& usual = usual_[object.stage];
    usual.count = std::min(usual.count + 1, kUsualCount);
    usual.value += (confidence - usual.value) / usual.count;
  }
  const auto usual = usual_.find(object.stage);
  if (track.moved || track.trusted || usual == usual_.end()) return;
  track.faint = track.mean_confidence < std::midpoint(threshold_, usual->second.value);
  track.trusted = !track.faint && track.hits >= kProvingHits && usual->second.count >= kUsualCount;
}

}  // namespace sluice
