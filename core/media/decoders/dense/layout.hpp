#pragma once

#include <cstdint>
#include <vector>

#include "core/media/decoders/dense/anchors.hpp"

// How the rows of one level can lie in a tensor.

namespace sluice::dense {

/// What a description says of all its outputs: "detect.layout" and "detect.anchor-order".
struct Layout {
  enum class Values : uint8_t { any, by_row, by_column };

  Values values = Values::any;
  bool by_anchor = false;  ///< where rows are one axis, each anchor has all its cells in turn

  static Layout read(Description& description, const Anchors& anchors);
};

/// How far apart two neighbours are, in elements. The step of an axis of size 1 is always 1.
struct Steps {
  int64_t cell = 1;
  int64_t anchor = 1;
  int64_t value = 1;

  bool operator==(const Steps&) const = default;
};

/// One way to read a shape, for N rows of V values that are H by W cells of A anchors.
struct Arrangement {
  enum class Form : uint8_t { nv, hwav, ahwv, vn, avhw };

  Form form = Form::nv;
  Steps steps;
};

/// Those that `shape` allows, which has no batch axis. None unless it holds just `values` for each row.
std::vector<Arrangement> arrangements(const Shape& shape, const Level& level, int64_t values, Layout layout);

/// For a level whose rows are one axis, on which they are `row_step` apart.
Steps steps_along(const Level& level, int64_t row_step, int64_t value_step, Layout layout);

/// Without its axes of size 1.
Shape squeezed(Shape shape);

}  // namespace sluice::dense
