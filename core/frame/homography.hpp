#pragma once

#include <array>

namespace sluice {

/// In pixels from a picture's top left corner, so the middle of the first pixel is at 0.5, 0.5.
struct Position {
  double x = 0;
  double y = 0;
};

/// From the top left corner of what it shows, by way of the top right.
using Quadrilateral = std::array<Position, 4>;

/// A projective map of the plane.
struct Homography {
  std::array<double, 9> rows{1, 0, 0, 0, 1, 0, 0, 0, 1};

  /// Scales, then shifts.
  static Homography scaling(double across, double down, Position shift = {}) {
    return {{across, 0, shift.x, 0, down, shift.y, 0, 0, 1}};
  }
  /// Lays the square from 0,0 to 1,1 on a convex quadrilateral.
  static Homography onto(const Quadrilateral& corners);

  /// What lies on or beyond the horizon goes very far away.
  [[nodiscard]] Position operator()(Position position) const;
  /// `first`, and then this.
  [[nodiscard]] Homography operator*(const Homography& first) const;
  [[nodiscard]] Homography inverse() const;
};

/// In either direction. Three corners in a line do not count as convex.
bool is_convex(const Quadrilateral& corners);

}  // namespace sluice
