#pragma once

#include "core/graph/ops/expr.hpp"

// Fourier transforms, as products with constant matrices. A signal's last axis holds its parts: one if it is
// real, or the real and the imaginary one.

namespace sluice::importing {

struct Transform {
  int64_t length = 0;     ///< the signal is cut to this, or padded with zeros
  bool inverse = false;   ///< also divides by the length
  bool onesided = false;  ///< the spectrum has only its first half, and the signal is real

  [[nodiscard]] int64_t half() const { return length / 2 + 1; }
  [[nodiscard]] bool gives_real() const { return inverse && onesided; }
};

/// The discrete Fourier transform along one axis.
ops::Expr fourier_transform(ops::Expr x, int64_t axis, const Transform& how);

/// Replaces `axis` with two: the frames that start every `step` samples, and the samples of each.
ops::Expr split_into_frames(ops::Expr signal, int64_t axis, int64_t length, int64_t step);

}  // namespace sluice::importing
