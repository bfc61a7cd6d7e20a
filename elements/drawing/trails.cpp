#include "elements/drawing/trails.hpp"

#include <cmath>

#include "core/media/results/geometry.hpp"

namespace sluice::drawing {

void Trails::advance(double now) {
  now_ = now;
  for (auto& [track, steps] : tracks_) {
    while (!steps.empty() && now - steps.front().time > seconds_) steps.pop_front();
  }
  std::erase_if(tracks_, [](const auto& entry) { return entry.second.empty(); });
}

void Trails::draw(const Pen& pen, const Object& object, Colour colour) {
  constexpr int kMostSteps = 32;
  constexpr float kShortestStep = 0.02F;  // of the picture: the jitter of a box that stands still is less
  if (object.track == 0 || seconds_ == 0) return;
  const Box whole = box_of({0, 0, pen.frame().width, pen.frame().height});
  const Keypoint foot = point_in(object.box, 0.5F, 1, pen.frame().orientation);
  const Step here{{foot.x / whole.w, foot.y / whole.h}, now_};
  std::deque<Step>& steps = tracks_[object.track];
  if (steps.empty() ||
      (now_ - steps.back().time >= seconds_ / kMostSteps &&
       std::hypot(here.share.x - steps.back().share.x, here.share.y - steps.back().share.y) >= kShortestStep))
    steps.push_back(here);
  if (steps.size() < 2) return;
  std::vector<Keypoint> points;
  for (const Step& step : steps) points.push_back({step.share.x * whole.w, step.share.y * whole.h});
  points.push_back(foot);
  pen.path(points, /*closed=*/false, colour, /*tapered=*/true);
}

}  // namespace sluice::drawing
