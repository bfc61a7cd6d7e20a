#include "core/media/transform/model_reach.hpp"

#include <cmath>
#include <numeric>

namespace sluice {
namespace {

/// Waves with a little grain, darker than the corner that may be lit.
std::vector<uint8_t> test_picture(int width, int height, bool lights_corner) {
  std::vector<uint8_t> pixels;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const int grain = (x * 7 + y * 13 + x * y) % 9;
      const bool is_lit = lights_corner && x < width / 2 && y < height / 2;
      pixels.push_back(
          static_cast<uint8_t>((is_lit ? 180 : 70) + 45 * std::sin(x / 7.0) * std::cos(y / 5.0) + grain));
    }
  }
  return pixels;
}

/// The output's mean level, at the input's size.
std::vector<float> brightness_for(const std::vector<uint8_t>& pixels, ModelProbe& probe,
                                  const PictureInput& input, const OutputPicture& output) {
  const Rect whole{0, 0, input.width(), input.height()};
  const Frame frame{whole.width, whole.height, ColourModel::grey, {{{pixels.data(), whole.width}}}, 0,
                    0,           true};
  const Tensor values = probe.run(input, {frame, whole, whole})[output.output].row(0).cast(Element::f32);
  const FloatPixels given = output.pixels_of(values);
  const PlaneSize size = output.size_of(values.shape());
  std::vector<float> levels;
  for (ptrdiff_t y = 0; y < whole.height; ++y) {
    for (ptrdiff_t x = 0; x < whole.width; ++x) {
      const ptrdiff_t at = y * size.rows / whole.height * given.row_stride +
                           x * size.columns / whole.width * given.pixel_stride;
      float sum = 0;
      for (const auto& row : given.to_rgb)
        sum += row[0] * given.data[0][at] + row[1] * given.data[1][at] + row[2] * given.data[2][at] + row[3];
      levels.push_back(sum / 3);
    }
  }
  return levels;
}

double correlation(const std::vector<uint8_t>& a, const std::vector<float>& b) {
  const auto count = static_cast<double>(a.size());
  const double mean_a = std::accumulate(a.begin(), a.end(), 0.0) / count;
  const double mean_b = std::accumulate(b.begin(), b.end(), 0.0) / count;
  std::array<double, 3> sums{};
  for (size_t i = 0; i < a.size(); ++i) {
    sums[0] += (a[i] - mean_a) * (b[i] - mean_b);
    sums[1] += (a[i] - mean_a) * (a[i] - mean_a);
    sums[2] += (b[i] - mean_b) * (b[i] - mean_b);
  }
  return sums[1] * sums[2] > 0 ? sums[0] / std::sqrt(sums[1] * sums[2]) : 0;
}

}  // namespace

ModelReach measure_reach(ModelProbe& probe, const PictureInput& input, const OutputPicture& output) {
  constexpr float kVisible = 0.25F;  // of a level
  const int width = input.width();
  const std::vector<uint8_t> plain = test_picture(width, input.height(), false);
  const std::vector<float> before = brightness_for(plain, probe, input, output);
  const std::vector<float> after =
      brightness_for(test_picture(width, input.height(), true), probe, input, output);
  ModelReach reach{.likeness = correlation(plain, before)};
  for (int i = 0; i < std::ssize(before); ++i) {
    if (before[i] < -255 || before[i] > 2 * 255) reach.astray += 1 / static_cast<double>(before.size());
    if (std::abs(after[i] - before[i]) > kVisible)
      reach.pixels = std::max({reach.pixels, i % width + 1 - width / 2, i / width + 1 - input.height() / 2});
  }
  return reach;
}

}  // namespace sluice
