#include "elements/drawing/reference_frame.hpp"

#include <algorithm>
#include <opencv2/imgproc.hpp>

#include "core/frame/sample.hpp"
#include "core/media/results/geometry.hpp"
#include "core/media/results/transform.hpp"

namespace sluice::drawing {
namespace {

/// The side of the squares that are compared, in a reference frame's pixels.
constexpr int kCell = 4;

cv::Mat bytes_of(const Component& component, const Frame& frame) {
  const cv::Size size(((frame.width - 1) >> component.shift_x) + 1,
                      ((frame.height - 1) >> component.shift_y) + 1);
  cv::Mat bytes;
  if (component.word_bytes == 1 && component.depth == 8 &&
      component.row_stride >= size.width * component.pixel_stride) {
    // Whatever lies between its samples counts as further channels.
    cv::Mat plane(size, CV_8UC(component.pixel_stride), const_cast<uint8_t*>(component.data),
                  static_cast<size_t>(component.row_stride));
    if (plane.channels() == 1) return plane;
    cv::extractChannel(plane, bytes, 0);
    return bytes;
  }
  bytes.create(size, CV_8U);
  for (int row = 0; row < size.height; ++row) {
    const uint8_t* word = component.data + row * component.row_stride;
    for (uint8_t& byte : std::span(bytes.ptr(row), static_cast<size_t>(size.width))) {
      byte = static_cast<uint8_t>(read_sample(component, word) << 8 >> component.depth);
      word += component.pixel_stride;
    }
  }
  return bytes;
}

cv::Mat resized(const cv::Mat& plane, cv::Size size) {
  cv::Mat result;
  cv::resize(plane, result, size, 0, 0, cv::INTER_AREA);
  return result;
}

/// The mean difference over which a cell has changed. Most cells show only noise, so it follows their median:
/// a faint face in a clean picture counts, and grain does not. The upper limit holds when most of the picture
/// moves.
int threshold_for(const cv::Mat& differences) {
  constexpr int kLeast = 2;
  constexpr int kMost = 8;
  std::vector<uint8_t> values(differences.datastart, differences.dataend);
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return std::min(kLeast + 2 * *middle, kMost);
}

}  // namespace

ReferenceFrame::ReferenceFrame(const Frame& frame) : whole_(box_of({0, 0, frame.width, frame.height})) {
  const cv::Size half((frame.width + 1) / 2, (frame.height + 1) / 2);
  for (const Component& component :
       std::span(frame.components).first(frame.model == ColourModel::grey ? 1 : 3))
    planes_.push_back(resized(bytes_of(component, frame), half));
}

std::vector<Box> ReferenceFrame::changes_since(const ReferenceFrame& earlier) const {
  if (planes_.size() != earlier.planes_.size()) return {whole_};
  const cv::Size size = planes_[0].size();
  const cv::Size cells((size.width + kCell - 1) / kCell, (size.height + kCell - 1) / kCell);
  cv::Mat changed = cv::Mat::zeros(cells, CV_8U);
  for (size_t index = 0; index < planes_.size(); ++index) {
    cv::Mat difference;
    cv::absdiff(planes_[index], resized(earlier.planes_[index], size), difference);
    difference = resized(difference, cells);
    changed |= difference > threshold_for(difference);
  }
  // A margin joins the parts of one thing, and covers the edges of it that changed too little to count.
  cv::dilate(changed, changed, cv::Mat::ones(3, 3, CV_8U));
  std::vector<std::vector<cv::Point>> outlines;
  cv::findContours(changed, outlines, cv::RETR_EXTERNAL, cv::CHAIN_APPROX_SIMPLE);
  const Stretch to_pixels = Stretch::between(box_of({0, 0, cells.width, cells.height}), whole_);
  std::vector<Box> boxes;
  for (const std::vector<cv::Point>& outline : outlines) {
    const cv::Rect bounds = cv::boundingRect(outline);
    to_pixels.apply(boxes.emplace_back(box_of({bounds.x, bounds.y, bounds.width, bounds.height})));
  }
  return boxes;
}

}  // namespace sluice::drawing
