#include "core/frame/frame_copy.hpp"

#include <algorithm>

#include "core/frame/sample.hpp"

namespace sluice {

FrameCopy::FrameCopy(const Frame& frame) : frame_(frame) {
  const Rect whole{0, 0, frame.width, frame.height};
  for (size_t index = 0; const PlaneRows& plane : planes_of(frame, whole)) {
    std::vector<uint8_t>& bytes = planes_.at(index++);
    bytes.reserve(plane.row_bytes * plane.rows);
    for (ptrdiff_t y = 0; y < plane.rows; ++y) {
      const uint8_t* row = plane.first + y * plane.row_stride;
      bytes.insert(bytes.end(), row, row + plane.row_bytes);
    }
    for (const size_t member : plane.components) {
      Component& component = frame_.components[member];
      component.data = bytes.data() + (component.data - plane.first);
      component.row_stride = static_cast<ptrdiff_t>(plane.row_bytes);
    }
  }
}

}  // namespace sluice
