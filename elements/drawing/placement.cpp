#include "elements/drawing/placement.hpp"

#include <algorithm>
#include <array>

namespace sluice::drawing {
namespace {

constexpr int kSpots = 12;
/// How often a caption that has given way tries its best spot again. Doing so at once would make it flicker.
constexpr uint64_t kFramesBetweenReturns = 25;

/// From the best: on top of the box, inside its top, under it and inside its bottom; first at its left edge,
/// then at its right edge, then to the right of it.
cv::Rect area_at(int spot, cv::Size size, const cv::Rect& box, cv::Size picture) {
  const std::array tops{box.y - size.height, box.y, box.br().y, box.br().y - size.height};
  const std::array lefts{box.x, box.br().x - size.width, box.br().x};
  return {{std::max(0, std::min(lefts[spot / tops.size()], picture.width - size.width)),
           std::max(0, std::min(tops[spot % tops.size()], picture.height - size.height))},
          size};
}

}  // namespace

std::optional<int> Placement::last_spot(const Request& request) const {
  std::optional<int> spot;
  double best = 0.3;
  for (const Placed& placed : last_) {
    if (placed.request.track != request.track) continue;
    if (request.track != 0) return placed.spot;
    const double iou = 1 - cv::jaccardDistance(cv::Rect2d(*placed.request.box), cv::Rect2d(*request.box));
    if (iou <= best) continue;
    best = iou;
    spot = placed.spot;
  }
  return spot;
}

std::vector<cv::Rect> Placement::place(std::span<const Request> requests, cv::Size picture) {
  std::vector<cv::Rect> areas(requests.size());
  std::vector<cv::Rect> taken;
  std::vector<std::pair<int, size_t>> stayers;  // a spot, and the request that had it
  for (size_t index = 0; index < requests.size(); ++index) {
    const Request& request = requests[index];
    if (request.box) {
      if (const std::optional<int> spot = last_spot(request)) stayers.emplace_back(*spot, index);
    } else if (const int top = taken.empty() ? 0 : taken.back().br().y;
               top + request.size.height <= picture.height) {
      areas[index] = taken.emplace_back(cv::Point(0, top), request.size);
    }
  }
  last_.clear();
  const auto try_spot = [&](int spot, size_t index) {
    const Request& request = requests[index];
    if (!request.box || !areas[index].empty()) return;
    const cv::Rect area = area_at(spot, request.size, *request.box, picture);
    if (std::ranges::any_of(taken, [&](const cv::Rect& other) { return !(area & other).empty(); })) return;
    areas[index] = taken.emplace_back(area);
    last_.push_back({request, spot});
  };
  const bool may_return = ++frames_ % kFramesBetweenReturns == 0;
  std::ranges::sort(stayers);
  for (const auto& [spot, index] : stayers) {
    if (may_return) try_spot(0, index);
    try_spot(spot, index);
  }
  for (size_t index = 0; index < requests.size(); ++index) {
    for (int spot = 0; spot < kSpots; ++spot) try_spot(spot, index);
  }
  return areas;
}

}  // namespace sluice::drawing
