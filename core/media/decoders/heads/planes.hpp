#pragma once

#include <string_view>
#include <vector>

#include "core/frame/sample.hpp"
#include "core/media/descriptions/description.hpp"
#include "core/media/results/results.hpp"

namespace sluice {

/// The size of a plane of values that is stretched over a model's whole input.
struct PlaneSize {
  int columns = 0;
  int rows = 0;
  int input_width = 0;
  int input_height = 0;
};

/// Whether an output of four axes is "nhwc", not "nchw". Without `key`, the one that gives its planes the
/// proportions of an input of `width` by `height`.
bool are_planes_interleaved(Description& description, std::string_view key, const Shape& shape, int width,
                            int height);

/// A mask's cells, and where each lies on such a plane. This undoes the padding, scaling and turning.
class MaskGrid {
 public:
  /// Covers `area`, in stored pixels, with `fineness` cells to each of the plane's, but no more than one to a
  /// stored pixel.
  MaskGrid(const Box& area, const Sampling& sampling, const PlaneSize& plane, double fineness = 1);

  /// The plane's cells that this reads.
  [[nodiscard]] Rect reach() const;

  [[nodiscard]] int columns() const { return columns_; }
  [[nodiscard]] int rows() const { return rows_; }

  /// `at(column, row)` gives a cell of the plane; each cell of the mask is that of the nearest. Beside a
  /// turned crop, cells are `outside`.
  template <class At>
  [[nodiscard]] Mask nearest(const At& at, uint8_t outside = 0) const {
    const auto pick = [](const Taps& taps) { return taps.weight < 0.5F ? taps.first : taps.second; };
    return mask_of(
        fill([&](const Taps& x, const Taps& y) -> uint8_t { return at(pick(x), pick(y)); }, outside));
  }

  /// The same, interpolated, and then clamped to a byte.
  template <class At>
  [[nodiscard]] Mask bilinear(const At& at) const {
    const auto byte_at = [&](const Taps& x, const Taps& y) {
      return static_cast<uint8_t>(std::clamp(interpolate(at, x, y), 0.0F, 255.0F));
    };
    return mask_of(fill(byte_at, uint8_t{0}));
  }

  template <class At>
  [[nodiscard]] std::vector<float> interpolated(const At& at) const {
    return fill([&](const Taps& x, const Taps& y) { return interpolate(at, x, y); }, 0.0F);
  }

 private:
  template <class At>
  static float interpolate(const At& at, const Taps& x, const Taps& y) {
    const auto mix = [](float a, float b, float weight) { return a + (b - a) * weight; };
    return mix(mix(at(x.first, y.first), at(x.second, y.first), x.weight),
               mix(at(x.first, y.second), at(x.second, y.second), x.weight), y.weight);
  }

  template <class Cell, class Value>
  [[nodiscard]] std::vector<Value> fill(const Cell& cell, Value outside) const {
    std::vector<Value> cells(static_cast<size_t>(columns_) * rows_);
    Value* next = cells.data();
    for (const auto& taps : warped_) *next++ = taps ? cell(taps->first, taps->second) : outside;
    for (const Taps& y : down_) {
      for (const Taps& x : across_) *next++ = swap_axes_ ? cell(y, x) : cell(x, y);
    }
    return cells;
  }

  [[nodiscard]] Mask mask_of(std::vector<uint8_t> cells) const {
    return {area_, columns_, rows_, share(std::move(cells))};
  }
  void follow_warp(const Homography& to_stored, const Rect& target, double fineness);

  Box area_;
  PlaneSize plane_;
  int columns_ = 0;
  int rows_ = 0;
  bool swap_axes_ = false;
  std::vector<Taps> across_;  ///< for each column of the mask
  std::vector<Taps> down_;
  std::vector<std::optional<std::pair<Taps, Taps>>> warped_;  ///< in place of those two: for each cell
};

}  // namespace sluice
