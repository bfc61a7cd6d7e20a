#pragma once

#include "core/graph/ops/fixed.hpp"
#include "devices/lowpower/passes/layers.hpp"

// The integers that stand for a layer's weights, factors and functions.

namespace sluice::lowpower {

/// The nearest to `ratio` whose multiplier has at most `bits` bits.
fixed::Scaler scaler_for(double ratio, int bits = 30);

/// Real bounds at a scale; infinite ones are none.
fixed::Limits limits_for(double low, double high, double scale);

struct Rows {
  Tensor weights;
  Tensor scaling;       ///< a RowScaling for each
  double result_scale;  ///< less than the one wanted if the sums cannot be that fine
};

/// Each row gets the finest scale at which no span's sum can overflow. `element` is i8 or i16.
Rows quantise_rows(const Weights& weights, Element element, double data_scale, double result_scale);

struct Table {
  ops::PiecewiseLinear op;
  double error = 0;  ///< the most by which any result is off, as a share of the full scale
};

inline constexpr double kMaxTableError = 1e-3;

/// The closest table for a function; nothing if that is not within kMaxTableError.
std::optional<Table> fit_table(const ops::Unary& function, double data_scale, double result_scale);

}  // namespace sluice::lowpower
