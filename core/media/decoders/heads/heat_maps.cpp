#include "core/media/decoders/heads/heat_maps.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace sluice {
namespace {

/// DARK smooths with the Gaussian that the usual 64x48 maps are trained to show.
constexpr int kSmoothingRadius = 5;
constexpr double kSigma = 2;

using Kernel = std::array<double, 2 * kSmoothingRadius + 1>;

/// Its middle is 1.
Kernel gaussian() {
  Kernel weights{};
  for (int offset = -kSmoothingRadius; double& weight : weights) {
    weight = std::exp(-offset * offset / (2 * kSigma * kSigma));
    ++offset;
  }
  return weights;
}

}  // namespace

bool HeatMap::contains(Cell cell) const {
  return cell.column >= 0 && cell.column < size_.columns && cell.row >= 0 && cell.row < size_.rows;
}

std::optional<HeatMap::Cell> HeatMap::peak() const {
  const BestClass best = best_class(values_, first_, size_.columns * size_.rows, step_);
  if (!std::isfinite(best.value)) return std::nullopt;
  return Cell{best.id % size_.columns, best.id / size_.columns};
}

HeatMap::Shift HeatMap::quarter_shift(Cell peak) const {
  const auto towards_higher = [&](Cell before, Cell after) {
    if (!contains(before) || !contains(after) || at(before) == at(after)) return 0.0F;
    return at(after) > at(before) ? 0.25F : -0.25F;
  };
  return {towards_higher({peak.column - 1, peak.row}, {peak.column + 1, peak.row}),
          towards_higher({peak.column, peak.row - 1}, {peak.column, peak.row + 1})};
}

/// Up to a constant factor. Beyond its edges the map counts as 0.
double HeatMap::smoothed(Cell centre) const {
  static const Kernel kernel = gaussian();
  double sum = 0;
  for (size_t y = 0; y < kernel.size(); ++y) {
    for (size_t x = 0; x < kernel.size(); ++x) {
      const Cell cell{centre.column + static_cast<int>(x) - kSmoothingRadius,
                      centre.row + static_cast<int>(y) - kSmoothingRadius};
      if (contains(cell)) sum += kernel[x] * kernel[y] * at(cell);
    }
  }
  return sum;
}

/// The logarithm of a Gaussian is a paraboloid, whose top is one step of Newton's method away.
HeatMap::Shift HeatMap::dark_shift(Cell peak) const {
  constexpr double kLeast = 1e-3;
  const auto height = [&](int right, int down) {
    const Cell cell{std::clamp(peak.column + right, 0, size_.columns - 1),
                    std::clamp(peak.row + down, 0, size_.rows - 1)};
    return std::log(std::max(smoothed(cell), kLeast));
  };
  const double middle = height(0, 0);
  const double left = height(-1, 0);
  const double right = height(1, 0);
  const double above = height(0, -1);
  const double below = height(0, 1);
  const double dx = (right - left) / 2;
  const double dy = (below - above) / 2;
  const double dxx = left - 2 * middle + right;
  const double dyy = above - 2 * middle + below;
  const double dxy = (height(-1, -1) - 2 * middle + height(1, 1) - dxx - dyy) / 2;
  const double determinant = dxx * dyy - dxy * dxy;
  const bool has_top = dxx < 0 && determinant > std::numeric_limits<float>::epsilon();
  if (!has_top) return {};
  return {static_cast<float>((dxy * dy - dyy * dx) / determinant),
          static_cast<float>((dxy * dx - dxx * dy) / determinant)};
}

bool HeatMap::attract(Keypoint& point) const {
  constexpr int kRadius = 3;
  const double cell_width = 1.0 * size_.input_width / size_.columns;
  const double cell_height = 1.0 * size_.input_height / size_.rows;
  const auto cell_of = [](double position, int cells) {
    return static_cast<int>(std::clamp(position, -1.0, 1.0 * cells));
  };
  const Cell centre{cell_of(point.x / cell_width, size_.columns), cell_of(point.y / cell_height, size_.rows)};
  if (!contains(centre)) return true;
  double total = 0;
  double columns = 0;
  double rows = 0;
  bool is_confident = false;
  for (int row = centre.row - kRadius; row <= centre.row + kRadius; ++row) {
    for (int column = centre.column - kRadius; column <= centre.column + kRadius; ++column) {
      if (!contains({column, row})) continue;
      const float logit = at({column, row});
      if (!std::isfinite(logit)) return false;
      is_confident = is_confident || logit >= 0;
      const double weight = sigmoid(logit);
      total += weight;
      columns += weight * column;
      rows += weight * row;
    }
  }
  if (is_confident) {
    point.x = static_cast<float>(columns / total * cell_width);
    point.y = static_cast<float>(rows / total * cell_height);
  }
  return true;
}

HeatMaps::HeatMaps(const HeadTable& table, size_t output) : output_(output) {
  const DecoderInputs& model = table.inputs.model;
  Shape shape = model.outputs[output].type.shape;
  if (shape.size() == 4) {
    interleaved_ = are_planes_interleaved(table.inputs.description, table.key("layout"), shape, model.width,
                                          model.height);
    if (interleaved_) std::rotate(shape.begin() + 1, shape.begin() + 3, shape.end());
  }
  if (shape.size() != 4 || shape[2] < 2 || shape[3] < 2 ||
      shape[2] * shape[3] > std::numeric_limits<int>::max())
    model.misfit(output, fmt::format("[{},points,rows,columns] or [{},rows,columns,points]", model.batch,
                                     model.batch));
  count_ = shape[1];
  size_ = {static_cast<int>(shape[3]), static_cast<int>(shape[2]), model.width, model.height};
}

HeatMap HeatMaps::map(Tensors outputs, int picture, int64_t index) const {
  const OutputValues values(outputs[output_], picture);
  if (interleaved_) return {values, index, count_, size_};
  return {values, index * size_.columns * size_.rows, 1, size_};
}

}  // namespace sluice
