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

  /// `at(column, row)` gives a cell of the plane; each cell of the mask is that of the nearest.
  template <class At>
  [[nodiscard]] Mask nearest(const At& at) const {
    const auto pick = [](const Taps& taps) { return taps.weight < 0.5F ? taps.first : taps.second; };
    return fill([&](const Taps& x, const Taps& y) { return at(pick(x), pick(y)); });
  }

  /// The same, interpolated, and then clamped to a byte.
  template <class At>
  [[nodiscard]] Mask bilinear(const At& at) const {
    const auto mix = [](float a, float b, float weight) { return a + (b - a) * weight; };
    return fill([&](const Taps& x, const Taps& y) {
      const float level = mix(mix(at(x.first, y.first), at(x.second, y.first), x.weight),
                              mix(at(x.first, y.second), at(x.second, y.second), x.weight), y.weight);
      return static_cast<uint8_t>(std::clamp(level, 0.0F, 255.0F));
    });
  }

 private:
  template <class Cell>
  [[nodiscard]] Mask fill(const Cell& cell) const {
    std::vector<uint8_t> cells(across_.size() * down_.size());
    uint8_t* next = cells.data();
    for (const Taps& y : down_) {
      for (const Taps& x : across_) *next++ = swap_axes_ ? cell(y, x) : cell(x, y);
    }
    return {area_, static_cast<int>(across_.size()), static_cast<int>(down_.size()), share(std::move(cells))};
  }

  Box area_;
  bool swap_axes_ = false;
  std::vector<Taps> across_;  ///< for each column of the mask
  std::vector<Taps> down_;
};

}  // namespace sluice
