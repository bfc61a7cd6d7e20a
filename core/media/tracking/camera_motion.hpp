#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/media/results/results.hpp"
#include "core/media/tracking/moment.hpp"

namespace sluice {

/// A small grey copy of a frame.
struct Thumbnail {
  int columns = 0;
  int rows = 0;
  std::vector<uint8_t> cells;
  std::vector<uint8_t> background;  ///< 255 for a cell that no object covers, else 0
};

/// Measures how a camera's shaking or panning shifts the whole picture, by block matching on thumbnails.
class CameraMotion {
 public:
  /// All that `measure` reads of a frame: of one component, the rows at `offsets` in every `period`.
  struct Rows {
    size_t component = 0;
    int period = 1;
    std::vector<int> offsets;
  };
  static Rows rows_read(const Frame& frame);

  /// Call for every frame, with what was detected in it. False if the frame need not be measured: the camera
  /// has been at rest, was measured a moment ago, and most objects are where they were then.
  bool is_due(std::span<const Box> detections, double seconds);
  /// How far the scene has moved since the last call, in pixels; 0 unless the background agrees on it all
  /// over the picture. `objects` are left out. A movement too small to measure is given once it has added up.
  Shift measure(const Frame& frame, std::span<const Box> objects, double seconds);
  void reset() { *this = {}; }

 private:
  Thumbnail reference_;
  double reference_at_ = 0;
  double measured_at_ = 0;
  std::optional<double> at_rest_since_;
  std::vector<Box> measured_detections_;
  int width_ = 0;
  int height_ = 0;
  bool busy_ = false;  ///< in the last frame, much changed in front of a background that stayed put
  /// The shift, in cells, of something large that has come in front of a background that stayed put.
  std::optional<Shift> passing_;
};

}  // namespace sluice
