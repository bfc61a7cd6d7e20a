#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include "core/frame/homography.hpp"

namespace sluice {

class FrameBuffer;

struct Rect {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;
  bool operator==(const Rect&) const = default;
};

/// Where one colour component's samples lie: sample (x, y) starts at
/// `data + (y >> shift_y) * row_stride + (x >> shift_x) * pixel_stride`. This covers planar,
/// semi-planar and packed formats alike.
struct Component {
  const uint8_t* data = nullptr;
  ptrdiff_t row_stride = 0;
  int pixel_stride = 1;
  int shift_x = 0;
  int shift_y = 0;
  /// The value is `(word >> bit_shift) & ((1 << depth) - 1)` of a word of `word_bytes` (1, 2 or 4).
  int word_bytes = 1;
  int depth = 8;
  int bit_shift = 0;
  bool big_endian = false;
};

enum class ColourModel : uint8_t { yuv, rgb, grey };

/// What must be done to the stored picture to show it upright. Rotations are clockwise.
enum class Orientation : uint8_t {
  upright,
  rotate_90,
  rotate_180,
  rotate_270,
  mirror,      ///< left and right swap
  flip,        ///< top and bottom swap
  transpose,   ///< across the diagonal from the top left
  transverse,  ///< across the diagonal from the top right
};

/// A video frame in someone else's memory.
struct Frame {
  int width = 0;
  int height = 0;
  ColourModel model = ColourModel::yuv;
  std::array<Component, 3> components{};  ///< Y, U, V or R, G, B; grey has only the first
  float kr = 0.299F;                      ///< the YUV matrix: red's and blue's share of luma
  float kb = 0.114F;
  bool full_range = false;  ///< of every colour model: RGB and grey usually need true
  Orientation orientation = Orientation::upright;
  float pixel_aspect = 1;  ///< a stored pixel's width over its height
  /// If set, the planes are there, and `components` mean nothing until the frame is `mapped`.
  FrameBuffer* buffer = nullptr;
};

/// Shows a model any quadrilateral of a frame. The filter is always bilinear.
struct Warp {
  Homography to_stored;       ///< from the model's pixels; it includes the frame's orientation
  bool repeats_edge = false;  ///< beyond the frame; otherwise it fades into padding over one pixel
  /// Samples as MediaPipe does, by OpenCV's warp of bytes: pixels lie at their top left corners and not their
  /// middles, positions are rounded to 1/32, and levels to bytes. Its pose model can tell.
  bool as_mediapipe = false;
};

/// One picture for a model: `source`, in the frame's stored pixels and inside the frame, is turned
/// upright and scaled onto `target`, in the model's pixels. The target may reach past the model's
/// input, which crops; what it leaves uncovered is padding. An empty source gives only padding.
struct Sampling {
  Frame frame;
  Rect source;
  Rect target;
  /// A model that was compiled with a ScoreGate may leave out the cells whose scores are all below this.
  float least_score = -std::numeric_limits<float>::infinity();
  /// If set, this says what falls on `target`, and `source` only bounds the pixels that are read.
  std::optional<Warp> warp;
};

}  // namespace sluice
