#include "elements/plugin/annotate.hpp"

#include <algorithm>
#include <opencv2/imgproc.hpp>

#include "elements/base/regions.hpp"
#include "elements/plugin/canvas.hpp"

namespace sluice::gst {
namespace {

constexpr Colour kInk{0, 0, 0};
/// All light, so that black text reads on them in grey video too.
constexpr std::array<Colour, 8> kPalette{{{80, 240, 100},
                                          {255, 200, 40},
                                          {80, 215, 255},
                                          {255, 140, 210},
                                          {255, 155, 90},
                                          {190, 170, 255},
                                          {220, 245, 90},
                                          {110, 245, 215}}};
constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;
constexpr float kLeastKeypointConfidence = 0.5F;

Colour colour_of(const Object& object, size_t depth) {
  return kPalette[(static_cast<size_t>(object.label_id) + depth) % kPalette.size()];
}

Rect grown(const Rect& rect, int margin) {
  return {rect.x - margin, rect.y - margin, rect.width + 2 * margin, rect.height + 2 * margin};
}

std::span<const uint8_t> coverage_of(const cv::Mat& mask) { return {mask.data, mask.total()}; }

/// The frame as a viewer sees it: the stored picture, transposed and then reversed along either axis.
class View {
 public:
  explicit View(const Frame& frame) {
    using enum Orientation;
    const Orientation turn = frame.orientation;
    transposed_ = turn == rotate_90 || turn == rotate_270 || turn == transpose || turn == transverse;
    reversed_x_ = turn == rotate_90 || turn == rotate_180 || turn == mirror || turn == transverse;
    reversed_y_ = turn == rotate_270 || turn == rotate_180 || turn == flip || turn == transverse;
    bounds_ = swap_axes({0, 0, frame.width, frame.height});
  }

  [[nodiscard]] const Rect& bounds() const { return bounds_; }
  [[nodiscard]] Rect seen(const Rect& stored) const { return reverse(swap_axes(stored)); }
  [[nodiscard]] Rect stored(const Rect& seen) const { return swap_axes(reverse(seen)); }

  [[nodiscard]] cv::Mat stored(cv::Mat seen) const {
    if (reversed_x_) cv::flip(seen, seen, 1);
    if (reversed_y_) cv::flip(seen, seen, 0);
    return transposed_ ? cv::Mat(seen.t()) : seen;
  }

 private:
  [[nodiscard]] Rect swap_axes(const Rect& rect) const {
    return transposed_ ? Rect{rect.y, rect.x, rect.height, rect.width} : rect;
  }

  [[nodiscard]] Rect reverse(Rect rect) const {
    if (reversed_x_) rect.x = bounds_.width - rect.x - rect.width;
    if (reversed_y_) rect.y = bounds_.height - rect.y - rect.height;
    return rect;
  }

  bool transposed_ = false;
  bool reversed_x_ = false;
  bool reversed_y_ = false;
  Rect bounds_;
};

class Painter {
 public:
  explicit Painter(const Frame& frame) : canvas_(frame), view_(frame) {
    const int side = std::min(frame.width, frame.height);
    line_ = std::max(1, (side + 135) / 270);
    text_height_ = std::max(10, side / 36);
  }

  void draw_shapes(std::span<const Object> objects, size_t depth) const {
    for (const Object& object : objects) {
      const Colour colour = colour_of(object, depth);
      const Rect box = rounded(object.box);
      // The dark rim keeps a light line visible on a light scene.
      outline(grown(box, rim()), rim(), kInk);
      outline(box, line_, colour);
      for (const Keypoint& point : object.keypoints) {
        if (point.confidence < kLeastKeypointConfidence) continue;
        dot(point, line_ + 1 + rim(), kInk);
        dot(point, line_ + 1, colour);
      }
      draw_shapes(object.children, depth + 1);
    }
  }

  /// The most confident objects come first in the list, and are drawn last to stay on top.
  void draw_captions(std::span<const Object> objects, size_t depth, const Captioner& caption_of) const {
    for (auto object = objects.rbegin(); object != objects.rend(); ++object) {
      draw_captions(object->children, depth + 1, caption_of);
      caption(caption_of(*object), view_.seen(rounded(object->box)), colour_of(*object, depth));
    }
  }

 private:
  [[nodiscard]] int rim() const { return std::max(1, line_ / 3); }

  void outline(const Rect& box, int thickness, Colour colour) const {
    canvas_.fill({box.x, box.y, box.width, thickness}, colour);
    canvas_.fill({box.x, box.y + box.height - thickness, box.width, thickness}, colour);
    canvas_.fill({box.x, box.y, thickness, box.height}, colour);
    canvas_.fill({box.x + box.width - thickness, box.y, thickness, box.height}, colour);
  }

  void dot(const Keypoint& point, int radius, Colour colour) const {
    const Rect area = grown(rounded({point.x - 0.5F, point.y - 0.5F, 1, 1}), radius + 1);
    cv::Mat mask = cv::Mat::zeros(area.height, area.width, CV_8U);
    cv::circle(mask, {radius + 1, radius + 1}, radius, 255, cv::FILLED, cv::LINE_AA);
    canvas_.paint(area, colour, coverage_of(mask));
  }

  /// Above the box, or as near as the frame's edges allow.
  void caption(const std::string& text, const Rect& box, Colour colour) const {
    const int stroke = std::max(1, text_height_ / 10);
    const int margin = std::max(2, text_height_ / 5);
    const double scale = cv::getFontScaleFromHeight(kFont, text_height_, stroke);
    int descent = 0;
    const cv::Size size = cv::getTextSize(text, kFont, scale, stroke, &descent);
    cv::Mat mask = cv::Mat::zeros(size.height + descent + margin, size.width + 2 * margin, CV_8U);
    cv::putText(mask, text, {margin, margin + size.height - 1}, kFont, scale, 255, stroke, cv::LINE_AA);

    const Rect area = view_.stored(Rect{std::max(0, std::min(box.x, view_.bounds().width - mask.cols)),
                                        std::max(0, box.y - mask.rows), mask.cols, mask.rows});
    canvas_.fill(area, colour);
    canvas_.paint(area, kInk, coverage_of(view_.stored(mask)));
  }

  Canvas canvas_;
  View view_;
  int line_ = 1;
  int text_height_ = 1;
};

}  // namespace

void annotate(const Frame& frame, std::span<const Object> objects, const Captioner& caption_of) {
  const Painter painter(frame);
  painter.draw_shapes(objects, 0);
  painter.draw_captions(objects, 0, caption_of);
}

}  // namespace sluice::gst
