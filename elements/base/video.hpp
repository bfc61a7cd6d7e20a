#pragma once

#include <gst/video/video.h>

#include <memory>
#include <mutex>
#include <optional>

#include "core/frame/frame_buffer.hpp"
#include "core/frame/image.hpp"
#include "elements/base/handles.hpp"
#include "elements/base/memory_kinds.hpp"

namespace sluice::gst {

/// Upright for `auto` and `custom`, which name no turn.
Orientation orientation_of(GstVideoOrientationMethod method);
GstVideoOrientationMethod method_of(Orientation orientation);

GstVideoInfo info_of(const Image& image);
/// A copy, laid out as `info_of` says.
BufferPtr buffer_of(const Image& image);

/// What a video stream's events have said so far.
class VideoStream {
 public:
  /// Fails on caps that are not raw video.
  void observe(GstEvent* event);

  /// Fails if no caps have come.
  [[nodiscard]] const GstVideoInfo& info() const;
  [[nodiscard]] Orientation orientation() const { return orientation_; }
  /// Whether it is a still picture with transparency, which is to be read over a background.
  [[nodiscard]] bool is_transparent() const { return transparent_; }
  /// The part of the buffer's planes that is the picture: its crop meta, or else the size in the caps.
  [[nodiscard]] Rect visible_part(GstBuffer* buffer) const;

 private:
  GstVideoInfo info_{};
  Orientation orientation_ = Orientation::upright;
  bool transparent_ = false;
};

struct UnmapPlanes {
  void operator()(GstVideoFrame* planes) const;
};
using Planes = std::unique_ptr<GstVideoFrame, UnmapPlanes>;

/// Fails if the buffer does not hold such a frame.
Planes map_video(GstBuffer* buffer, const GstVideoInfo& info, GstMapFlags access);

bool is_in_system_memory(GstBuffer* buffer);
/// A copy in system memory, with all metas but those that tell of the memory.
BufferPtr download(GstBuffer* buffer, const GstVideoInfo& info);

/// The visible picture of a buffer, in the buffer's own memory. Only formats that `Component` cannot
/// address (tiles, palettes, samples that straddle words) go through an unpacked copy, as does a
/// transparent picture that is only read.
class MappedFrame {
 public:
  /// To be written, the buffer must be writable and outlive this; to be read, it is kept alive here.
  MappedFrame(GstBuffer* buffer, const VideoStream& stream, GstMapFlags access);

  [[nodiscard]] const Frame& frame() const { return frame_; }
  /// The visible part of the alpha channel. Fails unless there is one, of a byte a pixel.
  [[nodiscard]] Component alpha() const;
  /// Call after writing: packs the copy, if there is one, back into the buffer.
  void commit();

 private:
  Planes planes_;
  Planes unpacked_;
  Frame frame_;
  Rect part_;
};

/// The visible picture of a buffer, for reading. Memory other than the system's is mapped by whichever
/// thread first needs its samples, or never.
class VideoBuffer final : public FrameBuffer {
 public:
  /// Keeps the buffer alive. The stream must outlive this, unchanged.
  VideoBuffer(GstBuffer* buffer, const VideoStream& stream);

  [[nodiscard]] const Frame& frame() const { return frame_; }
  const Frame* in_place() override;

 private:
  Frame map_planes() override { return mapping_.emplace(buffer_.get(), stream_, GST_MAP_READ).frame(); }

  BufferPtr buffer_;
  const VideoStream& stream_;
  Frame frame_;
  std::optional<MappedFrame> mapping_;
  std::once_flag placed_;
  std::optional<MappedFrame> on_device_;
};

}  // namespace sluice::gst
