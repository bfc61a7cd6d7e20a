#pragma once

#include <vector>

#include "core/frame/frame.hpp"

namespace sluice {

/// A frame with pixels of its own, in the same format.
class FrameCopy {
 public:
  /// The frame is mapped.
  explicit FrameCopy(const Frame& frame);
  FrameCopy(const FrameCopy&) = delete;
  FrameCopy& operator=(const FrameCopy&) = delete;

  [[nodiscard]] const Frame& frame() const { return frame_; }

 private:
  Frame frame_;
  std::array<std::vector<uint8_t>, 3> planes_;
};

}  // namespace sluice
