#pragma once

#include <cstdint>
#include <optional>

#include "core/media/decoders/heads/head_table.hpp"
#include "core/media/decoders/heads/planes.hpp"

namespace sluice {

/// One plane of an output, read in place. It is high where its keypoint is likely to be.
class HeatMap {
 public:
  struct Cell {
    int column = 0;
    int row = 0;
  };
  /// In cells.
  struct Shift {
    float x = 0;
    float y = 0;
  };

  /// The cells are `step` apart from `first`, row by row.
  HeatMap(const OutputValues& values, int64_t first, int64_t step, const PlaneSize& size)
      : values_(values), first_(first), step_(step), size_(size) {}

  [[nodiscard]] float at(Cell cell) const {
    return values_[first_ + (int64_t{cell.row} * size_.columns + cell.column) * step_];
  }

  /// The first of the highest cells. Nothing if any is not finite.
  [[nodiscard]] std::optional<Cell> peak() const;
  /// A quarter of a cell towards the higher neighbour on each axis, as SimpleBaseline and HRNet decode.
  [[nodiscard]] Shift quarter_shift(Cell peak) const;
  /// To the top of the Gaussian that fits the smoothed map there: DARK (Zhang et al., 2020).
  [[nodiscard]] Shift dark_shift(Cell peak) const;
  /// For a map of logits: moves a point, in the pixels of the model's input, to the centroid of the cells
  /// around it, if any of them is confident. This is how MediaPipe refines a pose. False if one is not
  /// finite.
  [[nodiscard]] bool attract(Keypoint& point) const;

 private:
  [[nodiscard]] bool contains(Cell cell) const;
  [[nodiscard]] double smoothed(Cell centre) const;

  OutputValues values_;
  int64_t first_;
  int64_t step_;
  PlaneSize size_;
};

/// An output with a plane for each keypoint, in the order that the table's "layout" gives.
class HeatMaps {
 public:
  /// Throws Misfit if the output has another shape.
  HeatMaps(const HeadTable& table, size_t output);

  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] const PlaneSize& size() const { return size_; }
  [[nodiscard]] HeatMap map(Tensors outputs, int picture, int64_t index) const;

 private:
  size_t output_;
  bool interleaved_ = false;
  int64_t count_ = 0;
  PlaneSize size_;
};

}  // namespace sluice
