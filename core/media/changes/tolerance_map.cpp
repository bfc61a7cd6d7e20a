#include "core/media/changes/tolerance_map.hpp"

#include <cmath>

#include "core/frame/sample.hpp"
#include "core/media/results/geometry.hpp"

namespace sluice {
namespace {

// Tolerance scales, and margins as a share of the object's size.
constexpr float kNearSteady = 0.35F;
constexpr float kSteadyMargin = 0.1F;
constexpr float kNearUnsteady = 0.05F;
constexpr float kUnsteadyMargin = 0.25F;
constexpr float kUnsureMargin = 0.5F;

constexpr float kSteadyScore = 0.15F;  // the most that it moves in one frame
constexpr float kWeakScore = 0.25F;    // below it, only a rise counts
constexpr float kSureScore = 0.8F;
constexpr float kLargestUnsure = 0.33F;  // of the picture; faint boxes around all of it are common
constexpr float kSameObject = 0.3F;      // IoU
constexpr int kMovingRuns = 4;
constexpr int kUnsteadyRuns = 3;
/// A second run is made if over this share of an unsteady object's cells had a higher tolerance.
constexpr float kRevisit = 0.5F;

// Each picture adds kAllowance to the budget and takes its work from it. Both are in dense runs.
constexpr double kAllowance = 0.1;
constexpr double kMostBudget = 2;

/// The cells of the model's input that a box of the frame covers.
Rect cells_under(const Box& box, const Sampling& picture, int columns, int rows) {
  const Position first = to_model({box.x, box.y}, picture);
  const Position last = to_model({box.x + box.w, box.y + box.h}, picture);
  const auto [left, right] = std::minmax(first.x, last.x);
  const auto [top, bottom] = std::minmax(first.y, last.y);
  const auto cell = [](double edge, int cells) {
    return static_cast<int>(std::clamp(edge, 0.0, 1.0 * cells));
  };
  const int x = cell(left / Changes::kCell, columns);
  const int y = cell(top / Changes::kCell, rows);
  return {x, y, cell(std::ceil(right / Changes::kCell), columns) - x,
          cell(std::ceil(bottom / Changes::kCell), rows) - y};
}

template <class Visit>
void each_cell(const Rect& area, int columns, Visit visit) {
  for (int y = area.y; y < area.y + area.height; ++y) {
    for (int x = area.x; x < area.x + area.width; ++x) visit(y * columns + x);
  }
}

}  // namespace

bool ToleranceMap::is_steady(const Object& object) const {
  return std::ranges::any_of(last_, [&](const Detection& seen) {
    return seen.label_id == object.label_id && 2 * seen.confidence > object.confidence &&
           std::abs(seen.confidence - object.confidence) <= kSteadyScore &&
           iou(seen.box, object.box) > kSameObject;
  });
}

bool ToleranceMap::update(const std::vector<Object>& objects, const Sampling& picture, int columns,
                          Changes& changes) {
  const size_t cells = changes.motion.size();
  const int rows = static_cast<int>(cells) / columns;
  moving_.resize(cells);
  unsteady_.resize(cells);
  std::vector<float>& tolerance_scale = changes.tolerance_scale;
  tolerance_scale.resize(cells);
  for (size_t cell = 0; cell < cells; ++cell) {
    moving_[cell] = changes.motion[cell] > 1 ? kMovingRuns : std::max(moving_[cell] - 1, 0);
    tolerance_scale[cell] = unsteady_[cell] > 0 ? kNearUnsteady : 1;
    unsteady_[cell] = std::max(unsteady_[cell] - 1, 0);
  }

  const auto around = [&](const Box& box, float share) {
    const float margin = share * std::sqrt(box.w * box.h);
    return cells_under({box.x - margin, box.y - margin, box.w + 2 * margin, box.h + 2 * margin}, picture,
                       columns, rows);
  };
  std::vector<bool> revisit(cells);
  bool revisits = false;
  std::vector<Rect> unsure;
  const Box whole = box_of(picture.source);
  const float largest = kLargestUnsure * whole.w * whole.h;
  for (const Object& object : objects) {
    bool moves = false;
    each_cell(around(object.box, 0), columns, [&](int cell) { moves |= moving_[cell] > 0; });
    if (!moves) continue;
    if (budget_ > 0 && object.confidence < kSureScore && object.box.w * object.box.h < largest)
      unsure.push_back(around(object.box, kUnsureMargin));
    if (object.confidence < 2 * kLeastScore) continue;
    const bool steady = is_steady(object);
    if (steady && object.confidence < kWeakScore) continue;
    const Rect near = around(object.box, steady ? kSteadyMargin : kUnsteadyMargin);
    int lax = 0;
    each_cell(near, columns, [&](int cell) {
      if (!steady) {
        unsteady_[cell] = kUnsteadyRuns;
        revisit[cell] = revisit[cell] || tolerance_scale[cell] > kNearUnsteady;
        lax += tolerance_scale[cell] > kNearUnsteady ? 1 : 0;
      }
      tolerance_scale[cell] = std::min(tolerance_scale[cell], steady ? kNearSteady : kNearUnsteady);
    });
    revisits |= static_cast<float>(lax) > kRevisit * static_cast<float>(near.width * near.height);
  }
  // These are lowered last, or the loop above would take them for cells that were strict in this run.
  for (const Rect& near : unsure)
    each_cell(near, columns, [&](int cell) { tolerance_scale[cell] = kNearUnsteady; });
  // Spending keeps the budget near 0. Far below 0 the scene is busy, so changes within noise are ignored.
  changes.tolerance_scale_into_noise = budget_ > -kMostBudget / 2 ? kNearUnsteady : 0;
  // If there is no second run on this picture, the run on the next one recomputes these cells.
  changes.revisit = std::move(revisit);
  correct(objects);
  return revisits;
}

void ToleranceMap::correct(const std::vector<Object>& objects) {
  last_.clear();
  for (const Object& object : objects) last_.push_back({{}, object.label_id, object.confidence, object.box});
}

void ToleranceMap::spend(double work) {
  budget_ = std::clamp(budget_ + kAllowance - work, -kMostBudget, kMostBudget);
}

}  // namespace sluice
