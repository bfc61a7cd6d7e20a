#pragma once

#include "devices/cpu/kernels/filter.hpp"

namespace sluice::cpu {

/// A copy of what the windows of some rows of a result cover, with the padding, so that a Gemm needs no edge
/// cases.
///
/// Tiles of AMX read rows in place only if those are evenly spaced. So for them a patch may be *flat*:
/// windows follow each other evenly from one row of the result to the next, at the price of a few in each row
/// whose results are thrown away. Its lines are then sorted by their remainder under the stride.
class Patch {
 public:
  static constexpr int64_t kTileRows = 16;
  /// Whether the patches of a result of that size have a size that can be allowed.
  static bool fits(const Filter& filter, const Axes& result);

  /// `image` has the sizes and `strides` the strides of the data. A result of up to `whole_pixels` is one
  /// patch.
  Patch(const Filter& filter, const Axes& image, const Axes& strides, const Axes& result,
        int64_t whole_pixels);

  /// The most rows of the result that it serves.
  [[nodiscard]] int64_t rows() const { return rows_; }
  [[nodiscard]] int64_t floats() const { return floats_; }
  /// If it is flat, the windows in a row; else 0.
  [[nodiscard]] int64_t flat_width() const { return flat_width_; }
  /// In bytes, from one window to the next.
  [[nodiscard]] int64_t next_row() const { return line_offset(y_.stride) * bytes_; }
  [[nodiscard]] int64_t next_pixel() const { return x_.stride * strides_.x * bytes_; }
  [[nodiscard]] std::span<const int32_t> offsets() const { return offsets_; }

  void fill(std::byte* patch, const std::byte* image, Interval rows, uint8_t padding) const;

 private:
  [[nodiscard]] int64_t line_offset(int64_t line) const {
    return line % phases_ * phase_stride_ + line / phases_ * strides_.y;
  }

  Slide y_;
  Slide x_;
  int64_t channels_;
  int64_t bytes_;
  Axes image_;
  Axes image_strides_;
  int64_t width_;
  int64_t flat_width_ = 0;
  int64_t rows_ = 0;
  int64_t phases_ = 1;
  int64_t phase_stride_ = 0;
  Axes strides_;
  int64_t floats_ = 0;
  std::vector<int32_t> offsets_;
};

}  // namespace sluice::cpu
