#include <numbers>

#include "core/frame/plane_scaler.hpp"
#include "core/media/transform/painters.hpp"

namespace sluice {
namespace {

using Kind = OutputPicture::Kind;
using Rgb = std::array<float, 3>;

/// From far to near, ever lighter, so that it reads in grey too.
constexpr auto kRamp = std::to_array<Rgb>(
    {{10, 8, 40}, {70, 25, 120}, {170, 50, 110}, {240, 120, 50}, {250, 200, 70}, {255, 250, 210}});

Rgb on_ramp(float share) {
  const float position = std::clamp(share, 0.0F, 1.0F) * (kRamp.size() - 1);
  const size_t first = std::min(static_cast<size_t>(position), kRamp.size() - 2);
  Rgb colour;
  for (size_t c = 0; c < 3; ++c)
    colour[c] = std::lerp(kRamp[first][c], kRamp[first + 1][c], position - static_cast<float>(first));
  return colour;
}

/// Rightwards is red, and the hues follow clockwise.
Rgb on_wheel(float right, float down, float share) {
  const float sixths = std::atan2(down, right) * 3 / std::numbers::pi_v<float>;
  Rgb colour;
  for (size_t c = 0; c < 3; ++c) {
    const float distance = std::abs(std::remainder(sixths - 2 * static_cast<float>(c), 6.0F));
    colour[c] = 255 * (1 - std::clamp(share, 0.0F, 1.0F) * std::clamp(distance - 1, 0.0F, 1.0F));
  }
  return colour;
}

/// For each cell: levels of RGB, or a picture's own channels.
std::vector<Rgb> colours_of(const DenseMap& map, const OutputPicture& output) {
  const std::vector<float>& values = *map.values;
  const auto channels = static_cast<size_t>(map.channels);
  std::vector<Rgb> colours(values.size() / channels);
  if (output.kind == Kind::picture) {
    for (size_t i = 0; i < values.size(); ++i) colours[i / channels][i % channels] = values[i];
    return colours;
  }
  std::vector<float> sizes(colours.size());
  for (size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = channels == 2 ? std::hypot(values[2 * i], values[2 * i + 1]) : values[i];
  auto [least, most] = std::ranges::minmax(sizes);
  if (output.kind == Kind::flow) {
    least = 0;
    most = std::max(most, 1.0F);  // or noise would colour a still scene
  }
  if (!output.extremes.empty()) {
    least = static_cast<float>(output.extremes[0]);
    most = static_cast<float>(output.extremes[1]);
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto share =
        static_cast<float>(most > least ? (double{sizes[i]} - least) / (double{most} - least) : 0.5);
    colours[i] = output.kind == Kind::flow ? on_wheel(values[2 * i], values[2 * i + 1], share)
                                           : on_ramp(output.kind == Kind::depth ? 1 - share : share);
  }
  return colours;
}

}  // namespace

void paint_map(const DenseMap& map, const OutputPicture& output, const Frame& canvas) {
  const std::vector<Rgb> colours = colours_of(map, output);
  const PictureFilter filter = picture_filter(
      ops::Filter::bilinear, {{0, map.columns, 0, canvas.width}, {0, map.rows, 0, canvas.height}},
      {0, canvas.width}, {0, canvas.height});
  const auto scaler_of = [&](size_t channel) {
    return PlaneScaler(filter, [&, channel](int x, int y, std::span<float> values) {
      for (size_t at = static_cast<size_t>(y) * map.columns + x; float& value : values)
        value = colours[at++][channel];
    });
  };
  std::array scalers{scaler_of(0), scaler_of(1), scaler_of(2)};
  const ptrdiff_t width = canvas.width;
  const ptrdiff_t plane = kPaintedRows * width;
  std::vector<float> rows(3 * plane);
  const FloatPixels pixels{{rows.data(), &rows[plane], &rows[2 * plane]},
                           width,
                           1,
                           output.kind == Kind::picture
                               ? output.to_rgb
                               : ColourMatrix{{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}}};
  for (int top = 0; top < canvas.height; top += kPaintedRows) {
    const int count = std::min(kPaintedRows, canvas.height - top);
    for (ptrdiff_t c = 0; c < 3; ++c) {
      for (int y = 0; y < count; ++y) scalers[c].write_row(top + y, &rows[c * plane + y * width]);
    }
    store_pixels(pixels, canvas, {0, top, canvas.width, count});
  }
}

}  // namespace sluice
