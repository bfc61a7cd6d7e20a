#pragma once

#include <array>
#include <optional>

#include "core/media/results/transform.hpp"

namespace sluice {

/// Tells from an object's boxes whether it stands in one place, and where.
class Stillness {
 public:
  /// `picture` is the frame's own box.
  void see(const Box& seen, const Box& picture, double now);
  /// Follows a change of the picture's size, or a movement of the camera.
  void apply(const Stretch& stretch);

  /// Where it stands, whole, if it does. It keeps that place while something in front cuts its box short.
  [[nodiscard]] std::optional<Box> rest() const { return strays_ == 0 ? rest_ : std::nullopt; }
  /// For how many seconds it had stood there when it was last seen.
  [[nodiscard]] double seconds() const { return rest() ? seen_at_ - since_ : 0; }

 private:
  /// Sums for a least-squares line through the edges of the boxes since `since_`, in shares of `first_`.
  struct Trend {
    double count = 0;
    double times = 0;
    double squares = 0;
    std::array<double, 4> edges{};
    std::array<double, 4> products{};
  };

  void check_rest(const Box& seen, const Box& picture);
  void look_for_rest(const Box& seen);

  Box first_;
  double since_ = 0;
  double seen_at_ = 0;
  Trend trend_;
  std::optional<Box> rest_;
  unsigned strays_ = 0;  ///< detections in a row that do not fit `rest_`
};

}  // namespace sluice
