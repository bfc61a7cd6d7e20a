#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

// What results are made of.

namespace sluice {

template <class T>
using SharedList = std::shared_ptr<const std::vector<T>>;

template <class T>
SharedList<T> share(std::vector<T> list) {
  return std::make_shared<const std::vector<T>>(std::move(list));
}

/// The stage of what an application or another vendor's element added.
inline constexpr int kNoStage = -1;

struct Box {
  float x = 0;
  float y = 0;
  float w = 0;
  float h = 0;
};

/// A `w` by `h` rectangle, turned clockwise on the screen about its centre.
struct RotatedBox {
  float centre_x = 0;
  float centre_y = 0;
  float w = 0;
  float h = 0;
  float degrees = 0;
};

struct Keypoint {
  float x = 0;
  float y = 0;
  float confidence = 1;
  /// Depth, in the same unit as x. It grows away from the camera, from an origin that the model chooses.
  std::optional<float> z;
};

/// A grid of any fineness, stretched over `area`. It lies as the frame is stored, not as it is shown.
struct Mask {
  Box area;
  int columns = 0;
  int rows = 0;
  SharedList<uint8_t> cells;  ///< row by row
};

/// 1 less the relative L2 error, down to 0.
inline double likeness_of(const std::vector<float>& one, const std::vector<float>& other) {
  if (one.size() != other.size()) return 0;
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < one.size(); ++i) {
    error += std::pow(double{one[i]} - other[i], 2);
    size += std::pow(double{one[i]}, 2);
  }
  return error == 0 ? 1 : error < size ? 1 - std::sqrt(error / size) : 0;
}

}  // namespace sluice
