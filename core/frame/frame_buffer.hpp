#pragma once

#include "core/base/buffer.hpp"
#include "core/frame/frame.hpp"

namespace sluice {

/// The planes of a frame, which are mapped only if the host reads them. Where the samples lie may be known
/// only then.
class FrameBuffer : public Buffer {
 public:
  /// The frame with its components in host memory.
  const Frame& mapped_frame() {
    map();
    return mapped_frame_;
  }

  /// The frame with its components as addresses in memory of this buffer's `kind`, for a device that knows
  /// the kind. All that writes them has ended. Null if the frame can only be mapped. Thread-safe.
  virtual const Frame* in_place() { return nullptr; }

 protected:
  using Buffer::Buffer;

  /// Called once.
  virtual Frame map_planes() = 0;

 private:
  std::byte* map_contents() final {
    mapped_frame_ = map_planes();
    return reinterpret_cast<std::byte*>(const_cast<uint8_t*>(mapped_frame_.components[0].data));
  }

  Frame mapped_frame_;
};

/// The same picture, with samples that the host can read.
inline Sampling mapped(Sampling picture) {
  if (picture.frame.buffer != nullptr) picture.frame = picture.frame.buffer->mapped_frame();
  return picture;
}

}  // namespace sluice
