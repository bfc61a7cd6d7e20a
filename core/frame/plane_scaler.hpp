#pragma once

#include <functional>
#include <vector>

#include "core/frame/filter.hpp"

namespace sluice {

/// Resizes a plane of floats, row after row.
class PlaneScaler {
 public:
  /// Fills `values` from row `y` of the plane, starting at column `x`.
  using ReadRow = std::function<void(int x, int y, std::span<float> values)>;

  /// The filter says which columns and rows come out, and must outlive this.
  PlaneScaler(const PictureFilter& filter, ReadRow read);

  /// Writes row `index` of those. It is fastest if they are asked for in order.
  void write_row(int index, float* values);

 private:
  const float* scaled_across(int y);

  const PictureFilter& filter_;
  ReadRow read_;
  std::vector<float> source_;
  std::vector<float> lines_;  ///< one for each tap down, taken in turn
  std::vector<int> held_;     ///< the row that each has
};

}  // namespace sluice
