#include "core/media/changes/dense_fallback.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/frame/sample.hpp"

namespace sluice {
namespace {

constexpr double kMostLoss = 2;  // in dense runs; any more starts a dense period
constexpr int kShortest = 12;    // pictures in a period
constexpr int kLongest = 256;
constexpr int kGrowth = 4;

constexpr int kThumbnailSide = 24;  // pixels
constexpr int kMovedLevels = 10;
constexpr int kCalm = 8;  // in a calm picture, so many times fewer pixels change than in the busiest

/// The first component, out of 255, on a coarse grid.
std::vector<int> thumbnail_of(const Sampling& picture) {
  const Component& component = picture.frame.components[0];
  const Rect& area = picture.source;
  const auto place = [](int index, int begin, int size) {
    return begin + (2 * index + 1) * size / (2 * kThumbnailSide);
  };
  std::vector<int> levels;
  levels.reserve(size_t{kThumbnailSide} * kThumbnailSide);
  for (int y = 0; y < kThumbnailSide; ++y) {
    const uint8_t* row =
        component.data + (place(y, area.y, area.height) >> component.shift_y) * component.row_stride;
    for (int x = 0; x < kThumbnailSide; ++x) {
      const ptrdiff_t column = place(x, area.x, area.width) >> component.shift_x;
      levels.push_back(read_sample(component, row + column * component.pixel_stride) << 8 >> component.depth);
    }
  }
  return levels;
}

}  // namespace

bool DenseFallback::runs_dense(const Sampling& picture) {
  if (left_ == 0) return false;
  calm_ = is_calm(picture) ? calm_ + 1 : 0;
  // A scene can look calm and still be costly, so a longer period takes more calm pictures to end.
  const bool goes_on = calm_ <= length_ / kShortest;
  left_ = goes_on ? left_ - 1 : 0;
  return goes_on;
}

bool DenseFallback::is_calm(const Sampling& picture) {
  const std::vector<int> before = std::exchange(thumbnail_, thumbnail_of(picture));
  int moved = 0;
  for (size_t i = 0; i < before.size(); ++i)
    moved += std::abs(thumbnail_[i] - before[i]) > kMovedLevels ? 1 : 0;
  most_moved_ = std::max(most_moved_, moved);
  return !before.empty() && moved <= most_moved_ / kCalm;
}

void DenseFallback::record_cost(double cost) {
  if (std::exchange(stale_, false)) return;
  loss_ = std::max(loss_ + cost - 1, 0.0);
  if (loss_ == 0) length_ = most_moved_ = 0;
  if (loss_ <= kMostLoss) return;
  loss_ = kMostLoss;
  left_ = length_ = std::clamp(kGrowth * length_, kShortest, kLongest);
  stale_ = true;
  thumbnail_.clear();
}

}  // namespace sluice
