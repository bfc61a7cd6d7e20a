#pragma once

#include <optional>
#include <span>

#include "core/frame/sample.hpp"
#include "core/media/results/results.hpp"
#include "elements/drawing/canvas.hpp"
#include "elements/drawing/typesetter.hpp"

namespace sluice::drawing {

/// Parts of a picture.
struct Areas {
  /// A mask's cells of one class or, without one, those of 128 or more.
  struct Cells {
    Mask mask;
    std::optional<int> only;
  };

  std::vector<Box> boxes;
  std::vector<Cells> masks;
};

/// Draws shapes and text, in sizes that follow the frame's, on a frame that is mapped for writing. Colours
/// should be light: lines get a dark rim, and text is black.
class Pen {
 public:
  explicit Pen(const Frame& frame);

  [[nodiscard]] const Frame& frame() const { return frame_; }
  [[nodiscard]] const Typesetter::Format& text_format() const { return text_; }
  /// Where a box is once the frame is turned upright.
  [[nodiscard]] cv::Rect upright(const Box& box) const;
  [[nodiscard]] cv::Size upright_size() const;

  void box(const Box& box, Colour colour) const;
  /// A tapered path starts thin.
  void path(std::span<const Keypoint> points, bool closed, Colour colour, bool tapered = false) const;
  /// From the middle of a line towards its right-hand side.
  void arrow_across(const Keypoint& from, const Keypoint& to, Colour colour) const;
  void dot(const Keypoint& point, Colour colour) const;
  /// A much smaller dot, without a rim.
  void speck(const Keypoint& point, Colour colour) const;
  /// Tints the cells of one class or, without one, those of 128 or more.
  void tint(const Mask& mask, std::optional<int> only, Colour colour) const;
  /// Tints each cell by its value.
  void shade(const Mask& mask, Colour colour) const;
  void blur(const Areas::Cells& cells) const;
  /// Blurs all of the picture but these parts, into which it fades.
  void blur_around(const Areas& kept) const;
  /// Takes in a little more than the box.
  void blur(const Box& box) const;
  /// A typesetter's line on a plate of that colour. Its top left `corner` is in the upright picture.
  void caption(const cv::Mat& text, cv::Point corner, Colour colour) const;

 private:
  [[nodiscard]] int rim() const { return std::max(1, line_ / 3); }
  void outline(const Rect& box, int thickness, Colour colour) const;
  void stroke(const Keypoint& from, const Keypoint& to, int thickness, Colour colour) const;
  [[nodiscard]] Rect reversed(Rect area) const;

  Frame frame_;
  Canvas canvas_;
  Turn turn_;
  int line_ = 1;
  Typesetter::Format text_;
};

}  // namespace sluice::drawing
