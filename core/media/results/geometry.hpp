#pragma once

#include <span>

#include "core/frame/frame.hpp"
#include "core/media/results/results.hpp"

namespace sluice {

/// How a picture is fitted to a model's input. All but the two that stretch, and `fit_height` when it
/// squeezes, keep its proportions.
enum class Resize : uint8_t {
  stretch,
  crop,                ///< fills the input; the middle is kept
  letterbox,           ///< all of it, centred between padding
  letterbox_top_left,  ///< all of it, with padding to the right or below
  fit_height,          ///< fills the height, with padding to the right; what is too wide is squeezed
  stretch_and_crop,    ///< stretched past the input on all sides; the middle is kept
};

/// How a crop's sizes and its place become whole pixels.
enum class CropRounding : uint8_t {
  nearest,       ///< sizes to the nearest; of an odd margin, the smaller part comes first
  transformers,  ///< sizes down; the margin likewise
  torchvision,   ///< sizes down; of an odd margin, the even part comes first
};

/// A box by its edges, in the pixels of a model's input.
struct Edges {
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;

  static Edges around(float x, float y, float width, float height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }
};

/// Shows `region`, clipped to the frame, upright to a model whose input is `width` by `height`. A
/// crop keeps `crop_share` of the side that it would otherwise keep whole.
Sampling fit_region(const Frame& frame, Rect region, Resize resize, int width, int height,
                    double crop_share = 1, CropRounding rounding = CropRounding::nearest);
/// Stretches or letterboxes as MediaPipe does: to fractions of a pixel, and with `Warp::as_mediapipe`.
Sampling fit_as_mediapipe(const Frame& frame, Rect region, bool letterbox, int width, int height);
/// Shows an object with its surroundings: `box`, grown about its centre by `scale`, fills the model's input.
/// Unless `resize` is `stretch`, it is first widened or heightened to the input's proportions. Only what lies
/// beyond the frame is padding.
Sampling fit_around(const Frame& frame, const Box& box, double scale, Resize resize, int width, int height);

/// The part of `region` that is in the frame; it may be empty.
Rect clipped(const Rect& region, const Frame& frame);
/// The box with its edges at the nearest whole pixels.
Rect rounded(const Box& box);
inline Box box_of(const Rect& rect) {
  return {static_cast<float>(rect.x), static_cast<float>(rect.y), static_cast<float>(rect.width),
          static_cast<float>(rect.height)};
}

/// From a frame's stored pixels to square ones that lie as the picture is shown. Its origin is arbitrary.
Homography to_upright(const Frame& frame);

inline Position position_of(const Keypoint& point) { return {point.x, point.y}; }

/// From the frame's stored pixels to the model's input.
Position to_model(Position stored, const Sampling& sampling);

/// From the model's input back to the frame's stored pixels, clipped to the sampled region.
Box to_stored(const Edges& edges, const Sampling& sampling);
/// Not clipped.
Keypoint to_stored(const Keypoint& point, const Sampling& sampling);
void clip_to(const Rect& region, std::span<Keypoint> points);
/// `edges`, turned clockwise about its centre. Not clipped.
RotatedBox to_stored(const Edges& edges, float radians, const Sampling& sampling);
/// The bounds of a rotated box, clipped to `region`.
Box bounds_within(const RotatedBox& box, const Rect& region);
/// The stored position that lies at these shares of a box's width and height once the picture is upright.
Keypoint point_in(const Box& box, float across, float down, Orientation orientation);

inline Box intersection(const Box& a, const Box& b) {
  const float x = std::max(a.x, b.x);
  const float y = std::max(a.y, b.y);
  return {x, y, std::max(std::min(a.x + a.w, b.x + b.w) - x, 0.0F),
          std::max(std::min(a.y + a.h, b.y + b.h) - y, 0.0F)};
}

/// Intersection over union.
inline float iou(const Box& a, const Box& b) {
  const Box both = intersection(a, b);
  const float shared = both.w * both.h;
  return shared > 0 ? shared / (a.w * a.h + b.w * b.h - shared) : 0;
}

}  // namespace sluice
