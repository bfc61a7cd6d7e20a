#pragma once

#include <opencv2/core.hpp>
#include <vector>

#include "core/frame/frame.hpp"
#include "core/media/results/results.hpp"

namespace sluice::gst {

/// A frame at half its size, to tell later where the picture has changed.
class Thumbnail {
 public:
  explicit Thumbnail(const Frame& frame);

  /// Boxes in this frame's pixels around all that differs from an earlier frame, which may be of another
  /// size.
  [[nodiscard]] std::vector<Box> changes_since(const Thumbnail& earlier) const;

 private:
  Box whole_;
  std::vector<cv::Mat> planes_;  ///< a byte a sample, and all of one size
};

}  // namespace sluice::gst
