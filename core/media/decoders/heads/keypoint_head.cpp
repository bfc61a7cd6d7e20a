#include "core/media/decoders/heads/keypoint_head.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/media/results/geometry.hpp"

namespace sluice {
namespace {

constexpr int kMaxPoints = 1 << 20;

}  // namespace

KeypointHead::KeypointHead(const HeadTable& table, std::vector<std::string_view> keys) {
  keys.insert(keys.end(), {"keypoints", "positions", "threshold"});
  table.allow_only(std::move(keys));
  threshold_ = table.threshold();
}

void KeypointHead::choose_among(const HeadTable& table, int64_t points) {
  Description& description = table.inputs.description;
  if (points > kMaxPoints)
    throw Misfit(fmt::format("{} keypoints are over the limit of {}", points, kMaxPoints));
  count_ = static_cast<int>(points);
  if (table.has("keypoints")) count_ = description.integer(table.key("keypoints"), 1, 1, kMaxPoints);
  if (count_ > points)
    throw Misfit(fmt::format("{} is {}, but the model gives {}", table.key("keypoints"), count_, points));
  if (!table.has("positions")) return;
  const std::string key = table.key("positions");
  for (const double position : description.numbers(key, {})) {
    if (position < 0 || position >= kMaxPoints || position != std::floor(position))
      description.refuse(key, fmt::format("must be whole numbers from 0 to {}", kMaxPoints - 1));
    positions_.push_back(static_cast<size_t>(position));
  }
  if (std::ssize(positions_) != count_)
    throw Misfit(fmt::format("{} has {} numbers for {} points", key, positions_.size(), count_));
}

void KeypointHead::read(Tensors outputs, int picture, const Sampling& sampling, Findings& findings) const {
  std::optional<std::vector<Keypoint>> points = locate(outputs, picture);
  if (!points) {
    findings.non_finite = true;
    return;
  }
  const auto is_sure = [&](const Keypoint& point) { return point.confidence >= threshold_; };
  if (threshold_ > 0 && std::ranges::none_of(*points, is_sure)) return;
  for (Keypoint& point : *points) point = to_stored(point, sampling);
  if (positions_.empty()) {
    findings.keypoints.insert(findings.keypoints.end(), points->begin(), points->end());
  } else if (!findings.keypoints.empty()) {
    place(*points, findings.keypoints);
  }
}

void KeypointHead::place(const std::vector<Keypoint>& points, std::vector<Keypoint>& all) const {
  all.resize(std::max(all.size(), std::ranges::max(positions_) + 1), Keypoint{.confidence = 0});
  for (size_t i = 0; i < points.size(); ++i) {
    Keypoint& point = all[positions_[i]];
    const std::optional<float> z = point.z;
    point = points[i];
    if (!point.z) point.z = z;
  }
}

}  // namespace sluice
