#pragma once

#include "devices/cpu/simd/simd.hpp"
#include "devices/host/kernel.hpp"

// Comparing new values with those that a stream keeps.

namespace sluice::cpu::simd {

/// The sum of some values and of their squares.
struct Moments {
  double sum = 0;
  double squares = 0;
};

/// New values for some pixels of an image of f32, bf16, f16 or u8, channels last.
struct Offer {
  Element element = Element::f32;
  int64_t channels = 0;
  std::span<const host::Span> spans;
  const void* fresh = nullptr;  ///< those pixels, one after another
  void* kept = nullptr;
  ptrdiff_t row = 0;
  ptrdiff_t pixel = 0;
  /// For each pixel, the sum of squared differences up to which the kept values stay. Null if there are none.
  const float* limits = nullptr;
  uint8_t* taken = nullptr;  ///< gets 1 or 0 for each pixel
};

/// Overwrites the pixels that differ by more than their limit. Gives what that adds to the image's moments.
extern Dispatched<Moments(const Offer& offer)> take_changed;

/// Adds to each column's `squares` the squared differences down it, and to its `drifts` their squared sum.
extern Dispatched<void(In fresh, In kept, Extent extent, float scale, float* squares, float* drifts)>
    compare_columns;

}  // namespace sluice::cpu::simd
