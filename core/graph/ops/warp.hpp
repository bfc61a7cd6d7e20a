#pragma once

#include "core/graph/op.hpp"

// Ops that sample [batch, channel, spatial axes...] at positions that are themselves data. They compute in
// single precision.

namespace sluice::ops {

enum class GridFilter : uint8_t { nearest, linear, cubic };
constexpr GridFilter last_value(GridFilter /*tag*/) { return GridFilter::cubic; }

enum class GridPadding : uint8_t { zeros, border, reflection };
constexpr GridPadding last_value(GridPadding /*tag*/) { return GridPadding::reflection; }

/// Operands: data with up to three spatial axes, and a grid [batch, result's spatial axes..., coordinates].
/// Coordinates run from -1 to 1 over an axis, and name the last axis first.
struct GridSample {
  static constexpr std::string_view kName = "GridSample";
  GridFilter filter = GridFilter::linear;
  GridPadding padding = GridPadding::zeros;
  bool align_corners = false;  ///< -1 and 1 are the centres of the outer elements, not their edges
  bool in_elements = false;    ///< coordinates are indices instead

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// Pools bilinear samples of each box into [boxes, channel, height, width]. Operands: data of rank 4, boxes
/// [boxes, 4] as x1, y1, x2, y2 with the data's elements at whole numbers, and each box's batch index.
struct RoiAlign {
  static constexpr std::string_view kName = "RoiAlign";
  int64_t height = 1;
  int64_t width = 1;
  int64_t samples = 0;   ///< on each axis of a cell; 0 for about one to an element
  float least_size = 0;  ///< of a box
  bool maximum = false;  ///< the largest weighted corner of any sample, as ONNX has it, not the mean sample

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

}  // namespace sluice::ops
