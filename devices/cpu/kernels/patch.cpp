#include "devices/cpu/kernels/patch.hpp"

#include <algorithm>
#include <cstring>

namespace sluice::cpu {
namespace {

using host::divide_up;

constexpr int64_t kUsualBytes = 96 << 10;  // for as many rows as fit, and at least one

}  // namespace

bool Patch::fits(const Filter& f, const Axes& result) {
  constexpr int64_t kMaxBytes = int64_t{1} << 28;
  const int64_t most_rows = std::min(result.y, std::max(kUsualBytes / f.y.stride, simd::kMaxRows));
  return f.y.span(result.x > simd::kMaxRows ? 1 : most_rows) <=
         kMaxBytes / f.x.span(result.x) / f.channels / f.bytes;
}

Patch::Patch(const Filter& f, const Axes& image, const Axes& strides, const Axes& result,
             int64_t whole_pixels)
    : y_(f.y),
      x_(f.x),
      channels_(f.channels),
      bytes_(f.bytes),
      image_(image),
      image_strides_(strides),
      // A step that overruns reads up to three bytes more.
      width_(x_.span(result.x) + (f.steps.overruns() ? divide_up(3, channels_ * bytes_) : 0)) {
  const int64_t windows = divide_up(width_, x_.stride);
  if (f.gemm.uses_tiles() && std::max(y_.stride, x_.stride) <= 2 && 3 * windows <= 4 * result.x &&
      result.x % kTileRows != 0 && result.x < 8 * kTileRows) {
    flat_width_ = windows;
    width_ = windows * x_.stride;
    phases_ = y_.stride;
  }
  rows_ = result.y * result.x <= whole_pixels
              ? result.y
              : std::clamp<int64_t>(kUsualBytes / (width_ * channels_ * bytes_ * y_.stride), 1, result.y);
  const int64_t lines = divide_up(y_.span(rows_), phases_);  // of each phase
  const bool planar = bytes_ == sizeof(float) && (strides.c != 1 || channels_ == 1);
  strides_ = planar ? Axes{0, lines * width_, width_, 1} : Axes{0, 1, width_ * channels_, channels_};
  phase_stride_ = lines * width_ * channels_;
  // The last tile of a flat patch may reach past its last window.
  const int64_t slack = flat_width_ > 0 ? kTileRows * next_pixel() : 0;
  floats_ = divide_up(phases_ * phase_stride_ * bytes_ + slack, sizeof(float));
  offsets_ =
      f.offsets([&](const Axes& at) { return line_offset(at.y) + at.c * strides_.c + at.x * strides_.x; });
}

void Patch::fill(std::byte* patch, const std::byte* image, Interval rows, uint8_t padding) const {
  const int64_t first = std::min(x_.pad_before, width_);
  const int64_t last = std::min(first + image_.x, width_);
  const int64_t run = strides_.x * bytes_;  // what lies together of one pixel
  for (int64_t plane = 0; plane < channels_ / strides_.x; ++plane) {
    for (int64_t line = 0; line < y_.span(rows.end - rows.begin); ++line) {
      std::byte* to = patch + (plane * strides_.c + line_offset(line)) * bytes_;
      const int64_t y = y_.origin(rows.begin) + line;
      if (y < 0 || y >= image_.y) {
        std::memset(to, padding, width_ * run);
        continue;
      }
      std::memset(to, padding, first * run);
      std::memset(to + last * run, padding, (width_ - last) * run);
      simd::copy_rows({to + first * run, run},
                      {image + image_strides_.offset({0, plane, y}) * bytes_, image_strides_.x * bytes_},
                      {last - first, run});
    }
  }
}

}  // namespace sluice::cpu
