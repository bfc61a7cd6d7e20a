#include "core/frame/filter.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace sluice {
namespace {

using ops::Filter;

double triangle(double distance) { return std::max(1 - distance, 0.0); }

/// Keys' cubic convolution kernel, whose slope at a distance of 1 is `a`.
double cubic(double distance, double a) {
  if (distance < 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

// Each filter below works on the upright picture, with the source and the target both starting at 0. It has
// the number of `taps` that a pixel can need, and `weigh` fills in their weights and returns the position of
// the first. Taps past an edge count as the edge's pixel, and the weights are scaled to sum to 1 afterwards.

/// Bilinear and bicubic filters. Against aliasing, the kernel is widened by the factor of reduction.
class Convolution {
 public:
  Convolution(Filter filter, int source, int target)
      : source_(source),
        scale_(static_cast<double>(source) / target),
        is_cubic_(filter == Filter::bicubic || filter == Filter::antialiased_bicubic),
        is_antialiased_(filter == Filter::antialiased_bilinear || filter == Filter::antialiased_bicubic),
        widening_(is_antialiased_ ? std::max(scale_, 1.0) : 1),
        radius_((is_cubic_ ? 2 : 1) * widening_) {
    taps = static_cast<int>(std::ceil(2 * radius_));
  }

  [[nodiscard]] int weigh(int64_t pixel, std::span<double> weights) const {
    const double centre = (static_cast<double>(pixel) + 0.5) * scale_ - 0.5;
    const int first = static_cast<int>(std::floor(centre - radius_)) + 1;
    const double narrowing = 1 / widening_;
    const double slope = is_antialiased_ ? -0.5 : -0.75;  // Pillow's, and OpenCV's
    for (int tap = 0; tap < taps; ++tap) {
      const int position = first + tap;
      const double distance = std::abs(position - centre) * narrowing;
      // Pillow leaves out what lies past an edge, where OpenCV repeats the edge.
      const bool is_left_out = is_antialiased_ && (position < 0 || position >= source_);
      weights[tap] = is_left_out ? 0 : is_cubic_ ? cubic(distance, slope) : triangle(distance);
    }
    return first;
  }

  int taps = 0;

 private:
  int source_;
  double scale_;
  bool is_cubic_;
  bool is_antialiased_;
  double widening_;
  double radius_;
};

/// Each stored pixel counts by how much of it the model's pixel covers.
struct Area {
  double scale;
  int taps;

  [[nodiscard]] int weigh(int64_t pixel, std::span<double> weights) const {
    const double begin = static_cast<double>(pixel) * scale;
    const int first = static_cast<int>(begin);
    double done = 0;
    for (int tap = 0; tap < taps; ++tap) {
      const double reached = std::min(first + tap + 1 - begin, scale);
      weights[tap] = reached - done;
      done = reached;
    }
    return first;
  }
};

/// OpenCV's area filter along both axes, if either is enlarged: the second tap stands in for all that follow
/// the first. Where two pixels' edges meet, rounding picks the taps, so the types and order here are
/// OpenCV's.
struct TwoTapArea {
  double growth;
  int taps = 2;

  [[nodiscard]] int weigh(int64_t pixel, std::span<double> weights) const {
    const int first = static_cast<int>(static_cast<double>(pixel) * (1 / growth));
    const auto beyond = static_cast<float>(static_cast<double>(pixel + 1) - (first + 1) * growth);
    weights[1] = beyond > 0 && beyond < 1 ? beyond : 0;
    weights[0] = 1 - weights[1];
    return first;
  }
};

template <class AxisFilter>
FilterTable tabulate(const AxisFilter& filter, const AxisMap& axis, Interval pixels) {
  const int size = axis.source_size;
  const int taps = std::min(filter.taps, size);
  const auto count = static_cast<size_t>(pixels.end - pixels.begin);
  FilterTable table{taps, std::vector<int>(count), std::vector<float>(count * taps)};
  std::vector<double> weights(filter.taps);
  for (size_t i = 0; i < count; ++i) {
    const int first = filter.weigh(pixels.begin + static_cast<int64_t>(i) - axis.target_begin, weights);
    double sum = 0;
    for (const double weight : weights) sum += weight;
    const double share = 1 / sum;
    const int start = std::clamp(first, 0, size - taps);
    float* own = &table.weights[i * taps];
    for (int tap = 0; tap < filter.taps; ++tap)
      own[std::clamp(first + tap, 0, size - 1) - start] += static_cast<float>(weights[tap] * share);
    if (axis.reversed) std::reverse(own, own + taps);
    table.first[i] = axis.source_begin + (axis.reversed ? size - taps - start : start);
  }
  return table;
}

FilterTable nearest_table(const AxisMap& axis, Interval pixels) {
  FilterTable table{1, {}, std::vector(pixels.end - pixels.begin, 1.0F)};
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) table.first.push_back(axis.nearest(pixel));
  return table;
}

FilterTable axis_table(Filter filter, const AxisMap& axis, Interval pixels, bool is_enlarged) {
  const int source = axis.source_size;
  const int target = axis.target_size;
  if (filter == Filter::nearest || source == target) return nearest_table(axis, pixels);
  if (filter != Filter::area) return tabulate(Convolution(filter, source, target), axis, pixels);
  if (is_enlarged) return tabulate(TwoTapArea{static_cast<double>(target) / source}, axis, pixels);
  const int whole = source / target;
  const int taps = source % target == 0 ? whole : whole + 2;
  return tabulate(Area{static_cast<double>(source) / target, taps}, axis, pixels);
}

}  // namespace

PictureFilter picture_filter(Filter filter, const PictureMap& map, Interval along_x, Interval along_y) {
  if (along_x.begin >= along_x.end || along_y.begin >= along_y.end) return {};
  const bool is_enlarged = map.x.target_size > map.x.source_size || map.y.target_size > map.y.source_size;
  return {axis_table(filter, map.x, along_x, is_enlarged), axis_table(filter, map.y, along_y, is_enlarged)};
}

}  // namespace sluice
