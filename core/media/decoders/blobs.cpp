#include "core/media/decoders/blobs.hpp"

#include <algorithm>
#include <cstring>
#include <numbers>
#include <numeric>

namespace sluice {
namespace {

/// Corners of cells, from `first` to `last` along one line of the grid, that each touch a marked cell.
struct CornerRun {
  int y = 0;
  int first = 0;
  int last = 0;
  size_t group = 0;  ///< an earlier run of its blob, or itself
};

size_t root_of(std::vector<CornerRun>& runs, size_t index) {
  while (runs[index].group != index) index = runs[index].group = runs[runs[index].group].group;
  return index;
}

/// `touched` has a byte for each column of cells, and then one that is 0.
void add_runs(const std::vector<uint8_t>& touched, int y, std::vector<CornerRun>& runs) {
  const auto find = [&](int from, uint8_t value) {
    const void* found = std::memchr(touched.data() + from, value, touched.size() - from);
    return found != nullptr ? static_cast<int>(static_cast<const uint8_t*>(found) - touched.data()) : -1;
  };
  for (int first = find(0, 1); first >= 0; first = find(runs.back().last, 1)) {
    if (!runs.empty() && runs.back().y == y && runs.back().last + 1 == first) {
      runs.back().last = find(first, 0);
    } else {
      runs.push_back({y, first, find(first, 0), runs.size()});
    }
  }
}

std::vector<CornerRun> joined_runs(const ScorePlane& plane, float threshold) {
  std::vector<CornerRun> runs;
  std::vector<uint8_t> touched(plane.columns + 1);
  size_t above = 0;
  for (int y = 0; y <= plane.rows; ++y) {
    const float* upper = &plane.scores[static_cast<size_t>(std::max(y - 1, 0)) * plane.columns];
    const float* lower = &plane.scores[static_cast<size_t>(std::min(y, plane.rows - 1)) * plane.columns];
    std::transform(upper, upper + plane.columns, lower, touched.begin(),
                   [&](float a, float b) { return std::max(a, b) > threshold; });
    const size_t begin = runs.size();
    add_runs(touched, y, runs);
    for (size_t own = begin; own < runs.size(); ++own) {
      while (above < begin && runs[above].last + 1 < runs[own].first) ++above;
      for (size_t other = above; other < begin && runs[other].first <= runs[own].last + 1; ++other) {
        const auto [earlier, later] = std::minmax({root_of(runs, own), root_of(runs, other)});
        runs[later].group = earlier;
      }
    }
    above = begin;
  }
  return runs;
}

/// Andrew's monotone chain, of points that are in order of y and then x.
std::vector<Position> hull_of(const std::vector<Position>& points) {
  std::vector<Position> hull;
  const auto add_chain = [&](const auto& chain) {
    const size_t start = hull.size();
    for (const Position& point : chain) {
      for (; hull.size() >= start + 2; hull.pop_back()) {
        const Position& a = hull[hull.size() - 2];
        const Position& b = hull.back();
        if ((b.x - a.x) * (point.y - a.y) > (b.y - a.y) * (point.x - a.x)) break;
      }
      hull.push_back(point);
    }
    hull.pop_back();
  };
  add_chain(points);
  add_chain(std::vector(points.rbegin(), points.rend()));
  return hull;
}

}  // namespace

std::vector<std::vector<Position>> blob_hulls(const ScorePlane& plane, float threshold) {
  std::vector<CornerRun> runs = joined_runs(plane, threshold);
  std::vector<std::vector<Position>> blobs;
  std::vector<size_t> blob_of(runs.size());
  for (size_t index = 0; index < runs.size(); ++index) {
    const size_t root = root_of(runs, index);
    if (root == index) {
      blob_of[index] = blobs.size();
      blobs.emplace_back();
    }
    for (const int x : {runs[index].first, runs[index].last})
      blobs[blob_of[root]].push_back({1.0 * x, 1.0 * runs[index].y});
  }
  for (std::vector<Position>& blob : blobs) blob = hull_of(blob);
  return blobs;
}

RotatedBox least_rectangle(std::span<const Position> hull) {
  RotatedBox best;
  double least = INFINITY;
  // One of its sides lies along an edge of the hull.
  for (Position from = hull.back(); const Position& to : hull) {
    const double radians = std::atan2(to.y - from.y, to.x - from.x);
    const double cosine = std::cos(radians);
    const double sine = std::sin(radians);
    from = to;
    Position low{INFINITY, INFINITY};
    Position high{-INFINITY, -INFINITY};
    for (const auto& [x, y] : hull) {
      const Position turned{x * cosine + y * sine, y * cosine - x * sine};
      low = {std::min(low.x, turned.x), std::min(low.y, turned.y)};
      high = {std::max(high.x, turned.x), std::max(high.y, turned.y)};
    }
    const Position size{high.x - low.x, high.y - low.y};
    if (size.x * size.y >= least) continue;
    least = size.x * size.y;
    const Position middle{std::midpoint(low.x, high.x), std::midpoint(low.y, high.y)};
    best = {static_cast<float>(middle.x * cosine - middle.y * sine),
            static_cast<float>(middle.x * sine + middle.y * cosine),
            static_cast<float>(std::max(size.x, size.y)), static_cast<float>(std::min(size.x, size.y)),
            static_cast<float>(radians * 180 / std::numbers::pi + (size.x < size.y ? 90 : 0))};
  }
  return best;
}

float mean_within(const ScorePlane& plane, const RotatedBox& rectangle) {
  const double cosine = std::cos(rectangle.degrees * std::numbers::pi / 180);
  const double sine = std::sin(rectangle.degrees * std::numbers::pi / 180);
  const auto cell_from = [](double position, int cells) {
    return static_cast<int>(std::clamp(std::ceil(position - 0.5), 0.0, 1.0 * cells));
  };
  const double reach = (std::abs(sine) * rectangle.w + std::abs(cosine) * rectangle.h) / 2;
  double sum = 0;
  int64_t count = 0;
  for (int y = cell_from(rectangle.centre_y - reach, plane.rows);
       y < cell_from(rectangle.centre_y + reach, plane.rows); ++y) {
    const double down = y + 0.5 - rectangle.centre_y;
    double left = -INFINITY;
    double right = INFINITY;
    // Each pair of sides keeps x to where |x * slope + offset| is at most half the size.
    const auto keep_between = [&](double slope, double offset, double size) {
      if (std::abs(slope) < 1e-6) return;
      left = std::max(left, -offset / slope - size / 2 / std::abs(slope));
      right = std::min(right, -offset / slope + size / 2 / std::abs(slope));
    };
    keep_between(cosine, down * sine, rectangle.w);
    keep_between(-sine, down * cosine, rectangle.h);
    const int first = cell_from(rectangle.centre_x + left, plane.columns);
    const int cells = std::max(cell_from(rectangle.centre_x + right, plane.columns) - first, 0);
    const auto row = plane.scores.subspan(static_cast<size_t>(y) * plane.columns + first, cells);
    sum += std::reduce(row.begin(), row.end());
    count += cells;
  }
  return count > 0 ? static_cast<float>(sum / static_cast<double>(count)) : 0;
}

}  // namespace sluice
