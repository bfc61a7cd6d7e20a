#include "core/media/changes/tolerance_map.hpp"

#include <cmath>

#include "core/frame/sample.hpp"
#include "core/media/results/geometry.hpp"

namespace sluice {
namespace {

// Tolerance scales, and margins as a share of the object's size.
constexpr float kNearSteady = 0.35F;
constexpr float kSteadyMargin = 0.1F;
constexpr float kNearDoubtful = 0.05F;
constexpr float kDoubtfulMargin = 0.25F;
constexpr float kUnsureMargin = 0.5F;

constexpr float kSteadyScore = 0.15F;  // the most that it moves in one frame
constexpr float kWeakScore = 0.25F;    // below it, only a rise counts
constexpr float kSureScore = 0.8F;
constexpr float kLargestUnsure = 0.33F;  // of the picture; faint boxes around all of it are common
constexpr float kSameObject = 0.3F;      // IoU
constexpr int kMovingRuns = 4;
constexpr int kDoubtfulRuns = 3;
constexpr float kRevisit = 0.5F;  // the share of its cells that must have been lenient

// In dense runs.
constexpr double kAllowance = 0.1;  // for each picture
constexpr double kMostSavings = 2;

/// The cells of the model's input that a box of the frame covers.
Rect cells_under(const Box& box, const Sampling& picture, int columns, int rows) {
  const PictureMap map = picture_map(picture);
  const auto along = [](const AxisMap& axis, float begin, float size, int cells) {
    const float scale = static_cast<float>(axis.target_size) / static_cast<float>(axis.source_size);
    const float offset = (begin - static_cast<float>(axis.source_begin)) * scale;
    const float first =
        static_cast<float>(axis.target_begin) +
        (axis.reversed ? static_cast<float>(axis.target_size) - offset - size * scale : offset);
    const auto cell = [&](float edge) {
      return static_cast<int>(std::clamp(edge, 0.0F, static_cast<float>(cells)));
    };
    return std::pair(cell(first / Changes::kCell), cell(std::ceil((first + size * scale) / Changes::kCell)));
  };
  auto across = along(map.x, box.x, box.w, map.swap_axes ? rows : columns);
  auto down = along(map.y, box.y, box.h, map.swap_axes ? columns : rows);
  if (map.swap_axes) std::swap(across, down);
  return {across.first, down.first, across.second - across.first, down.second - down.first};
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
  doubtful_.resize(cells);
  std::vector<float>& tolerance_scale = changes.tolerance_scale;
  tolerance_scale.resize(cells);
  for (size_t cell = 0; cell < cells; ++cell) {
    moving_[cell] = changes.motion[cell] > 1 ? kMovingRuns : std::max(moving_[cell] - 1, 0);
    tolerance_scale[cell] = doubtful_[cell] > 0 ? kNearDoubtful : 1;
    doubtful_[cell] = std::max(doubtful_[cell] - 1, 0);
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
    if (savings_ > 0 && object.confidence < kSureScore && object.box.w * object.box.h < largest)
      unsure.push_back(around(object.box, kUnsureMargin));
    if (object.confidence < 2 * kLeastScore) continue;
    const bool steady = is_steady(object);
    if (steady && object.confidence < kWeakScore) continue;
    const Rect near = around(object.box, steady ? kSteadyMargin : kDoubtfulMargin);
    int lax = 0;
    each_cell(near, columns, [&](int cell) {
      if (!steady) {
        doubtful_[cell] = kDoubtfulRuns;
        revisit[cell] = revisit[cell] || tolerance_scale[cell] > kNearDoubtful;
        lax += tolerance_scale[cell] > kNearDoubtful ? 1 : 0;
      }
      tolerance_scale[cell] = std::min(tolerance_scale[cell], steady ? kNearSteady : kNearDoubtful);
    });
    revisits |= static_cast<float>(lax) > kRevisit * static_cast<float>(near.width * near.height);
  }
  // Last, or they would pass for cells that need no revisit.
  for (const Rect& near : unsure)
    each_cell(near, columns, [&](int cell) { tolerance_scale[cell] = kNearDoubtful; });
  // A stream that spends its savings hovers around none; one that is deep in debt is busy.
  changes.tolerance_scale_into_noise = savings_ > -kMostSavings / 2 ? kNearDoubtful : 0;
  // If it is not worth a second run, the next picture's does it.
  changes.revisit = std::move(revisit);
  correct(objects);
  return revisits;
}

void ToleranceMap::correct(const std::vector<Object>& objects) {
  last_.clear();
  for (const Object& object : objects) last_.push_back({{}, object.label_id, object.confidence, object.box});
}

void ToleranceMap::spend(double work) {
  savings_ = std::clamp(savings_ + kAllowance - work, -kMostSavings, kMostSavings);
}

}  // namespace sluice
