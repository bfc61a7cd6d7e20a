#include "core/media/decoders/heads/planes.hpp"

#include <cmath>

namespace sluice {
namespace {

Taps taps_at(double in_model, int cells, int input) {
  const double position = std::clamp(in_model * cells / input - 0.5, 0.0, cells - 1.0);
  const int first = static_cast<int>(position);
  return {first, std::min(first + 1, cells - 1), static_cast<float>(position - first)};
}

/// Along one stored axis, from `begin` for `size` pixels, on a plane of `cells` over `input` model pixels.
std::vector<Taps> taps_along(double begin, double size, const AxisMap& axis, int cells, int input,
                             double fineness) {
  const double cells_a_pixel = 1.0 * axis.target_size / axis.source_size * cells / input;
  const double count = std::max(std::round(size * std::min(cells_a_pixel * fineness, 1.0)), 1.0);
  std::vector<Taps> taps;
  for (int cell = 0; cell < count; ++cell) {
    const double share = (begin + (cell + 0.5) * size / count - axis.source_begin) / axis.source_size;
    const double in_model = axis.target_begin + (axis.reversed ? 1 - share : share) * axis.target_size;
    taps.push_back(taps_at(in_model, cells, input));
  }
  return taps;
}

}  // namespace

bool are_planes_interleaved(Description& description, std::string_view key, const Shape& shape, int width,
                            int height) {
  const auto distortion = [&](int64_t rows, int64_t columns) {
    return std::abs(std::log(static_cast<double>(rows * width) / static_cast<double>(columns * height)));
  };
  const bool looks_nhwc = distortion(shape[1], shape[2]) < distortion(shape[2], shape[3]);
  description.suggest(key, looks_nhwc ? "nhwc" : "nchw", "the model's output");
  return description.flag(key, "nchw", "nhwc");
}

MaskGrid::MaskGrid(const Box& area, const Sampling& sampling, const PlaneSize& plane, double fineness)
    : area_(area), plane_(plane) {
  if (sampling.warp) {
    follow_warp(sampling.warp->to_stored, sampling.target, fineness);
    return;
  }
  const PictureMap map = picture_map(sampling);
  swap_axes_ = map.swap_axes;
  const PlaneSize stored =
      swap_axes_ ? PlaneSize{plane.rows, plane.columns, plane.input_height, plane.input_width} : plane;
  across_ = taps_along(area.x, area.w, map.x, stored.columns, stored.input_width, fineness);
  down_ = taps_along(area.y, area.h, map.y, stored.rows, stored.input_height, fineness);
  columns_ = static_cast<int>(across_.size());
  rows_ = static_cast<int>(down_.size());
}

void MaskGrid::follow_warp(const Homography& to_stored, const Rect& target, double fineness) {
  constexpr double kMostCells = 2048;
  const Position start = to_stored({0, 0});
  const Position next = to_stored({1.0 * plane_.input_width / plane_.columns, 0});
  const double cells_a_pixel = std::min(fineness / std::hypot(next.x - start.x, next.y - start.y), 1.0);
  columns_ = static_cast<int>(std::clamp(std::round(area_.w * cells_a_pixel), 1.0, kMostCells));
  rows_ = static_cast<int>(std::clamp(std::round(area_.h * cells_a_pixel), 1.0, kMostCells));
  const Homography to_model =
      to_stored.inverse() *
      Homography::scaling(1.0 * area_.w / columns_, 1.0 * area_.h / rows_, {area_.x, area_.y});
  for (int row = 0; row < rows_; ++row) {
    for (int column = 0; column < columns_; ++column) {
      const auto [x, y] = to_model({column + 0.5, row + 0.5});
      auto& taps = warped_.emplace_back();
      if (x >= target.x && x <= target.x + target.width && y >= target.y && y <= target.y + target.height)
        taps.emplace(taps_at(x, plane_.columns, plane_.input_width),
                     taps_at(y, plane_.rows, plane_.input_height));
    }
  }
}

Rect MaskGrid::reach() const {
  if (!warped_.empty()) return {0, 0, plane_.columns, plane_.rows};
  const std::vector<Taps>& x = swap_axes_ ? down_ : across_;
  const std::vector<Taps>& y = swap_axes_ ? across_ : down_;
  const int left = std::min(x.front().first, x.back().first);
  const int top = std::min(y.front().first, y.back().first);
  return {left, top, std::max(x.front().second, x.back().second) + 1 - left,
          std::max(y.front().second, y.back().second) + 1 - top};
}

}  // namespace sluice
