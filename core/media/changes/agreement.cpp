#include "core/media/changes/agreement.hpp"

#include <cmath>

#include "core/media/results/geometry.hpp"

namespace sluice {
namespace {

constexpr float kSureScore = 0.5F;
constexpr float kLeastOverlap = 0.7F;

void seek_each(const std::vector<Object>& objects, const std::vector<Object>& among, Agreement& agreement) {
  for (const Object& object : objects) {
    if (object.confidence < kSureScore) continue;
    float gap = INFINITY;
    for (const Object& other : among) {
      if (other.label_id == object.label_id && other.confidence >= Agreement::kLeastScore &&
          iou(object.box, other.box) > kLeastOverlap)
        gap = std::min(gap, std::abs(object.confidence - other.confidence));
    }
    agreement.total += 1;
    if (std::isinf(gap)) continue;
    agreement.agreed += 1;
    agreement.widest_gap = std::max(agreement.widest_gap, gap);
  }
}

std::vector<float> coordinates(const std::vector<Keypoint>& points) {
  std::vector<float> values;
  for (const Keypoint& point : points) values.insert(values.end(), {point.x, point.y});
  return values;
}

}  // namespace

void Agreement::add(const Findings& one, const Findings& other) {
  seek_each(one.objects, other.objects, *this);
  seek_each(other.objects, one.objects, *this);
  const auto compare = [&](const auto& ones, const auto& others) {
    total += static_cast<double>(std::max(ones.size(), others.size()));
    for (const auto& item : ones) {
      if (const auto* same = find_named(others, item.name)) agreed += item.likeness(*same);
    }
  };
  for_each_kind(compare, one, other);
  if (one.keypoints.empty() && other.keypoints.empty()) return;
  total += 1;
  agreed += likeness_of(coordinates(one.keypoints), coordinates(other.keypoints));
}

}  // namespace sluice
