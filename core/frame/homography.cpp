#include "core/frame/homography.hpp"

#include <algorithm>

namespace sluice {
namespace {

Position from_to(Position from, Position to) { return {to.x - from.x, to.y - from.y}; }
double cross(Position a, Position b) { return a.x * b.y - a.y * b.x; }

}  // namespace

Homography Homography::onto(const Quadrilateral& corners) {
  const auto& [a, b, c, d] = corners;
  const Position excess{a.x - b.x + c.x - d.x, a.y - b.y + c.y - d.y};  // none in a parallelogram
  const double area = cross(from_to(c, b), from_to(c, d));
  const double g = cross(excess, from_to(c, d)) / area;
  const double h = cross(from_to(c, b), excess) / area;
  return {{(1 + g) * b.x - a.x, (1 + h) * d.x - a.x, a.x, (1 + g) * b.y - a.y, (1 + h) * d.y - a.y, a.y, g, h,
           1}};
}

Position Homography::operator()(Position position) const {
  const auto row = [&](size_t at) {
    return rows[at] * position.x + rows[at + 1] * position.y + rows[at + 2];
  };
  const double depth = std::max(row(6), 1e-12);
  return {row(0) / depth, row(3) / depth};
}

Homography Homography::operator*(const Homography& first) const {
  Homography both{{}};
  for (size_t i = 0; i < rows.size(); ++i) {
    for (size_t k = 0; k < 3; ++k) both.rows[i] += rows[i / 3 * 3 + k] * first.rows[3 * k + i % 3];
  }
  return both;
}

Homography Homography::inverse() const {
  const auto at = [&](size_t row, size_t column) { return rows[row % 3 * 3 + column % 3]; };
  const auto cofactor = [&](size_t row, size_t column) {
    return at(row + 1, column + 1) * at(row + 2, column + 2) -
           at(row + 1, column + 2) * at(row + 2, column + 1);
  };
  const double determinant = rows[0] * cofactor(0, 0) + rows[1] * cofactor(0, 1) + rows[2] * cofactor(0, 2);
  Homography inverted;
  for (size_t i = 0; i < rows.size(); ++i) inverted.rows[i] = cofactor(i % 3, i / 3) / determinant;
  return inverted;
}

bool is_convex(const Quadrilateral& corners) {
  std::array<double, 4> turns{};
  for (size_t i = 0; i < 4; ++i)
    turns[i] = cross(from_to(corners[i], corners[(i + 1) % 4]), from_to(corners[i], corners[(i + 2) % 4]));
  return std::ranges::all_of(turns, [&](double turn) { return turn * turns[0] > 0; });
}

}  // namespace sluice
