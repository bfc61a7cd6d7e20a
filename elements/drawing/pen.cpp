#include "elements/drawing/pen.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>

#include "core/media/results/geometry.hpp"

namespace sluice::drawing {
namespace {

constexpr Colour kInk{0, 0, 0};

Rect grown(const Rect& rect, int margin) {
  return {rect.x - margin, rect.y - margin, rect.width + 2 * margin, rect.height + 2 * margin};
}

Canvas::Coverage coverage_of(const cv::Mat& mask) { return {mask.data, mask.total()}; }

/// For blurring an area that may hold many things.
int coarse_grain(const Rect& area) { return std::max(area.width, area.height) / 16 + 1; }

/// The pixel that a point lies in.
Rect pixel_of(const Keypoint& point) { return rounded({point.x - 0.5F, point.y - 0.5F, 1, 1}); }

/// A mask's chosen cells at the frame's own fineness.
struct Region {
  Rect area;
  cv::Mat coverage;

  Region(const Mask& mask, std::optional<int> only, const Canvas& canvas) {
    cv::Mat cells(mask.rows, mask.columns, CV_8U, const_cast<uint8_t*>(mask.cells->data()));
    if (cells.empty()) return;
    const cv::Mat chosen = only ? cv::Mat(cells == *only) : cells;
    const cv::Rect used = cv::boundingRect(chosen);
    const float across = mask.area.w / static_cast<float>(mask.columns);
    const float down = mask.area.h / static_cast<float>(mask.rows);
    area = canvas.clip(rounded({mask.area.x + used.x * across, mask.area.y + used.y * down,
                                used.width * across, used.height * down}));
    if (area.width == 0) return;
    const cv::Matx23f to_cells(1 / across, 0, (area.x + 0.5F - mask.area.x) / across - 0.5F,  //
                               0, 1 / down, (area.y + 0.5F - mask.area.y) / down - 0.5F);
    cv::warpAffine(chosen, coverage, to_cells, {area.width, area.height},
                   cv::INTER_LINEAR | cv::WARP_INVERSE_MAP, cv::BORDER_REPLICATE);
    coverage = coverage >= 128;
  }
};

}  // namespace

Pen::Pen(const Frame& frame) : frame_(frame), canvas_(frame), turn_(turn_of(frame.orientation)) {
  constexpr double kMostStretch = 8;
  line_ = std::max(1, (std::min(frame.width, frame.height) + 135) / 270);
  const double aspect = std::clamp<double>(frame.pixel_aspect, 1 / kMostStretch, kMostStretch);
  const cv::Size size = upright_size();
  text_.stretch = turn_.swap_axes ? aspect : 1 / aspect;
  text_.size = std::max(10, cvRound(std::min<double>(size.width / text_.stretch, size.height) / 36));
  text_.width = size.width;
}

void Pen::outline(const Rect& box, int thickness, Colour colour) const {
  canvas_.fill({box.x, box.y, box.width, thickness}, colour);
  canvas_.fill({box.x, box.y + box.height - thickness, box.width, thickness}, colour);
  canvas_.fill({box.x, box.y, thickness, box.height}, colour);
  canvas_.fill({box.x + box.width - thickness, box.y, thickness, box.height}, colour);
}

void Pen::box(const Box& box, Colour colour) const {
  outline(grown(rounded(box), rim()), rim(), kInk);
  outline(rounded(box), line_, colour);
}

/// In short pieces, so that a long diagonal costs its length and not its bounds' area.
void Pen::stroke(const Keypoint& from, const Keypoint& to, int thickness, Colour colour) const {
  constexpr int kPiece = 48;
  constexpr int kFractionBits = 4;
  const Rect near = grown({0, 0, frame_.width, frame_.height}, thickness);
  cv::Point start(pixel_of(from).x, pixel_of(from).y);
  cv::Point end(pixel_of(to).x, pixel_of(to).y);
  if (!cv::clipLine(cv::Rect(near.x, near.y, near.width, near.height), start, end)) return;
  const int pieces = static_cast<int>(cv::norm(end - start)) / kPiece + 1;
  const cv::Point2d step = cv::Point2d(end - start) / pieces;
  for (int piece = 0; piece < pieces; ++piece) {
    const cv::Point2d first = cv::Point2d(start) + step * piece;
    const cv::Rect bounds(cv::Point(first), cv::Point(first + step));
    const Rect area = grown({bounds.x, bounds.y, bounds.width, bounds.height}, thickness + 2);
    const auto fixed = [&](const cv::Point2d& point) {
      return cv::Point((point - cv::Point2d(area.x, area.y)) * (1 << kFractionBits));
    };
    cv::Mat mask = cv::Mat::zeros(area.height, area.width, CV_8U);
    cv::line(mask, fixed(first), fixed(first + step), 255, thickness, cv::LINE_AA, kFractionBits);
    canvas_.paint(area, colour, coverage_of(mask));
  }
}

void Pen::path(std::span<const Keypoint> points, bool closed, Colour colour, bool tapered) const {
  for (const auto& [extra, ink] : {std::pair{2 * rim(), kInk}, {0, colour}}) {
    for (size_t end = 1; end < points.size() + (closed ? 1 : 0); ++end) {
      const int thickness = tapered ? 1 + static_cast<int>(line_ * end / points.size()) : line_;
      stroke(points[end - 1], points[end % points.size()], thickness + extra, ink);
    }
  }
}

void Pen::arrow_across(const Keypoint& from, const Keypoint& to, Colour colour) const {
  const float unit = static_cast<float>(text_.size) / std::hypot(to.x - from.x, to.y - from.y);
  const auto at = [&](float along, float right) {
    const float x = (to.x - from.x) * unit;
    const float y = (to.y - from.y) * unit;
    return Keypoint{(from.x + to.x) / 2 + x * along - y * right, (from.y + to.y) / 2 + y * along + x * right};
  };
  path(std::array{at(0, 0), at(0, 2.5F), at(-0.7F, 1.5F), at(0, 2.5F), at(0.7F, 1.5F)}, false, colour);
}

void Pen::dot(const Keypoint& point, Colour colour) const {
  for (const auto& [radius, ink] : {std::pair{line_ + 1 + rim(), kInk}, {line_ + 1, colour}}) {
    const Rect area = grown(pixel_of(point), radius + 1);
    cv::Mat mask = cv::Mat::zeros(area.height, area.width, CV_8U);
    cv::circle(mask, {radius + 1, radius + 1}, radius, 255, cv::FILLED, cv::LINE_AA);
    canvas_.paint(area, ink, coverage_of(mask));
  }
}

void Pen::speck(const Keypoint& point, Colour colour) const {
  canvas_.fill(grown(pixel_of(point), line_ / 3), colour);
}

void Pen::tint(const Mask& mask, std::optional<int> only, Colour colour) const {
  constexpr double kOpacity = 0.45;
  const Region region(mask, only, canvas_);
  if (region.area.width > 0) canvas_.paint(region.area, colour, coverage_of(region.coverage * kOpacity));
}

void Pen::shade(const Mask& mask, Colour colour) const {
  constexpr double kOpacity = 0.6;
  const Rect area = canvas_.clip(rounded(mask.area));
  if (area.width == 0) return;
  cv::Mat coverage;
  cv::resize(cv::Mat(*mask.cells).reshape(1, mask.rows) * kOpacity, coverage, {area.width, area.height}, 0, 0,
             cv::INTER_NEAREST);
  canvas_.paint(area, colour, coverage_of(coverage));
}

void Pen::blur(const Areas::Cells& cells) const {
  const Region region(cells.mask, cells.only, canvas_);
  canvas_.blur(region.area, coarse_grain(region.area), coverage_of(region.coverage));
}

void Pen::blur_around(const Areas& kept) const {
  const Rect whole{0, 0, frame_.width, frame_.height};
  cv::Mat coverage(whole.height, whole.width, CV_8U, 255);
  const auto part = [&](const Rect& area) {
    return coverage(cv::Rect(area.x, area.y, area.width, area.height));
  };
  for (const Box& box : kept.boxes) part(canvas_.clip(rounded(box))).setTo(0);
  for (const Areas::Cells& cells : kept.masks) {
    const Region region(cells.mask, cells.only, canvas_);
    if (region.area.width > 0) part(region.area).setTo(0, region.coverage);
  }
  const int feather = std::min(whole.width, whole.height) / 100 * 2 + 3;
  cv::blur(coverage, coverage, {feather, feather});
  canvas_.blur(whole, coarse_grain(whole), coverage_of(coverage));
}

void Pen::blur(const Box& box) const {
  constexpr float kSpare = 0.1F;
  constexpr int kCells = 4;  // across the shorter side: too few to know a face or read a plate by
  const Rect area = rounded(
      {box.x - box.w * kSpare, box.y - box.h * kSpare, box.w * (1 + 2 * kSpare), box.h * (1 + 2 * kSpare)});
  const int side = std::max(std::min(area.width, area.height), std::max(area.width, area.height) / 2);
  canvas_.blur(area, std::max(side / kCells, 4));
}

Rect Pen::reversed(Rect area) const {
  if (turn_.reverse_x) area.x = frame_.width - area.x - area.width;
  if (turn_.reverse_y) area.y = frame_.height - area.y - area.height;
  return area;
}

cv::Rect Pen::upright(const Box& box) const {
  const auto [x, y, width, height] = reversed(rounded(box));
  return turn_.swap_axes ? cv::Rect(y, x, height, width) : cv::Rect(x, y, width, height);
}

cv::Size Pen::upright_size() const { return upright(box_of({0, 0, frame_.width, frame_.height})).size(); }

void Pen::caption(const cv::Mat& text, cv::Point corner, Colour colour) const {
  cv::Mat stored = turn_.swap_axes ? cv::Mat(text.t()) : text.clone();
  if (turn_.reverse_x) cv::flip(stored, stored, 1);
  if (turn_.reverse_y) cv::flip(stored, stored, 0);
  if (turn_.swap_axes) std::swap(corner.x, corner.y);
  const Rect area = reversed({corner.x, corner.y, stored.cols, stored.rows});
  canvas_.fill(area, colour);
  canvas_.paste(area, stored);
}

}  // namespace sluice::drawing
