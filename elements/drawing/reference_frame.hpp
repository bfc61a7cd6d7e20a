#pragma once

#include <opencv2/core.hpp>
#include <vector>

#include "core/frame/frame.hpp"
#include "core/media/results/results.hpp"

namespace sluice::drawing {

/// A frame at half its size, to tell later where the picture has changed. One is made of every frame that is
/// blurred: it must be taken before the blur, and nothing tells whether a detector will skip the next frame.
class ReferenceFrame {
 public:
  explicit ReferenceFrame(const Frame& frame);

  /// Boxes in this frame's pixels around all that differs from an earlier frame, which may be of another
  /// size.
  [[nodiscard]] std::vector<Box> changes_since(const ReferenceFrame& earlier) const;

 private:
  Box whole_;
  std::vector<cv::Mat> planes_;  ///< a byte a sample, and all of one size
};

}  // namespace sluice::drawing
