#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/media/results/results.hpp"
#include "elements/overlay/canvas.hpp"

namespace sluice::gst {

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

  void box(const Box& box, Colour colour) const;
  void path(std::span<const Keypoint> points, bool closed, Colour colour) const;
  /// From the middle of a line towards its right-hand side.
  void arrow_across(const Keypoint& from, const Keypoint& to, Colour colour) const;
  void dot(const Keypoint& point, Colour colour) const;
  /// Tints the cells of one class or, without one, those of 128 or more.
  void tint(const Mask& mask, std::optional<int> only, Colour colour) const;
  /// Tints each cell by its value.
  void shade(const Mask& mask, Colour colour) const;
  void blur(const Areas::Cells& cells) const;
  /// Blurs all of the picture but these parts, into which it fades.
  void blur_around(const Areas& kept) const;
  /// Takes in a little more than the box.
  void blur(const Box& box) const;
  /// Printable ASCII, upright once the frame is: above the box, or as near as the frame's edges and earlier
  /// captions allow.
  void caption(const std::string& text, const Box& box, Colour colour);
  /// A caption in the top left corner, below the last one.
  void headline(const std::string& text, Colour colour);

 private:
  [[nodiscard]] int rim() const { return std::max(1, line_ / 3); }
  void outline(const Rect& box, int thickness, Colour colour) const;
  void stroke(const Keypoint& from, const Keypoint& to, int thickness, Colour colour) const;
  /// `x` and `y` are in the upright picture. The text ends at the first free one of `lines`, which count its
  /// own heights below `y`.
  void write(const std::string& text, int x, int y, std::initializer_list<int> lines, Colour colour);

  Frame frame_;
  Canvas canvas_;
  int line_ = 1;
  int text_height_ = 1;
  int headlines_ = 0;
  std::vector<Rect> written_;
};

}  // namespace sluice::gst
