#include "elements/base/video.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "core/base/error.hpp"
#include "devices/cuda/memory.hpp"
#include "elements/base/cuda_memory.hpp"
#include "elements/base/stock_video.hpp"
#include "elements/pictures/transparency.hpp"

namespace sluice::gst {
namespace {

/// Where the components lie within a pixel.
struct Packing {
  GstVideoFormat format = GST_VIDEO_FORMAT_UNKNOWN;
  int word_bytes = 1;
  bool big_endian = false;
  std::array<int, 4> offsets{};
  std::array<int, 4> shifts{};
};

/// GstVideoFormatInfo gives no offsets, shifts or byte order for these, or not those that its own pack
/// functions use.
constexpr std::array kCorrections{
    Packing{GST_VIDEO_FORMAT_VYUY, 1, false, {1, 2, 0}, {0, 0, 0}},
    Packing{GST_VIDEO_FORMAT_v216, 2, false, {2, 0, 4}, {0, 0, 0}},
    Packing{GST_VIDEO_FORMAT_Y210, 2, false, {0, 2, 6}, {6, 6, 6}},
    Packing{GST_VIDEO_FORMAT_Y212_LE, 2, false, {0, 2, 6}, {4, 4, 4}},
    Packing{GST_VIDEO_FORMAT_Y412_LE, 2, false, {2, 0, 4}, {4, 4, 4}},
    Packing{GST_VIDEO_FORMAT_Y410, 4, false, {0, 0, 0}, {10, 0, 20}},
    Packing{GST_VIDEO_FORMAT_r210, 4, true, {0, 0, 0}, {20, 10, 0}},
    Packing{GST_VIDEO_FORMAT_RGB10A2_LE, 4, false, {0, 0, 0}, {0, 10, 20}},
    Packing{GST_VIDEO_FORMAT_BGR10A2_LE, 4, false, {0, 0, 0}, {20, 10, 0}},
    Packing{GST_VIDEO_FORMAT_BGR16, 2, std::endian::native == std::endian::big, {0, 0, 0}, {0, 5, 11}},
    Packing{GST_VIDEO_FORMAT_BGR15, 2, std::endian::native == std::endian::big, {0, 0, 0}, {0, 5, 10}},
};

size_t colour_components(const GstVideoFormatInfo& format) {
  return GST_VIDEO_FORMAT_INFO_IS_GRAY(&format) ? 1 : 3;
}

/// Empty if `Component` cannot address the format.
std::optional<Packing> packing_of(const GstVideoFormatInfo& format) {
  for (const Packing& correction : kCorrections) {
    if (correction.format == format.format) return correction;
  }
  constexpr unsigned kIndirect =
      GST_VIDEO_FORMAT_FLAG_COMPLEX | GST_VIDEO_FORMAT_FLAG_TILED | GST_VIDEO_FORMAT_FLAG_PALETTE;
  if ((format.flags & kIndirect) != 0) return std::nullopt;

  Packing packing{format.format, format.depth[0] + format.shift[0] > 8 ? 2 : 1};
  packing.big_endian = packing.word_bytes > 1 && !GST_VIDEO_FORMAT_INFO_IS_LE(&format);
  for (size_t index = 0; index < colour_components(format); ++index) {
    if (format.pixel_stride[index] == 0) return std::nullopt;
    const auto offset = static_cast<int>(format.poffset[index]);
    // P010 and its kin count the offset of V in words.
    packing.offsets[index] = offset % packing.word_bytes == 0 ? offset : offset * packing.word_bytes;
    packing.shifts[index] = static_cast<int>(format.shift[index]);
    for (size_t other = 0; other < index; ++other) {
      const bool same_bits = format.plane[other] == format.plane[index] &&
                             packing.offsets[other] == packing.offsets[index] &&
                             packing.shifts[other] == packing.shifts[index];
      if (same_bits) return std::nullopt;
    }
  }
  return packing;
}

/// A video meta can claim any strides and offsets.
void check_inside(const Component& component, const Rect& part, const GstMapInfo& memory) {
  const ptrdiff_t last_row = ((part.height - 1) >> component.shift_y) * component.row_stride;
  const ptrdiff_t row_bytes =
      ptrdiff_t{(part.width - 1) >> component.shift_x} * component.pixel_stride + component.word_bytes;
  const ptrdiff_t start = component.data - memory.data;
  require(start + std::min<ptrdiff_t>(last_row, 0) >= 0 &&
              start + std::max<ptrdiff_t>(last_row, 0) + row_bytes <= static_cast<ptrdiff_t>(memory.size),
          Cause::bad_input, "a video buffer is smaller than its video meta says");
}

Component component_of(const GstVideoFrame& planes, const Packing& packing, size_t index, const Rect& part) {
  const GstVideoFormatInfo& format = *planes.info.finfo;
  const guint plane = format.plane[index];
  Component component{.row_stride = planes.info.stride[plane],
                      .pixel_stride = format.pixel_stride[index],
                      .shift_x = static_cast<int>(format.w_sub[index]),
                      .shift_y = static_cast<int>(format.h_sub[index]),
                      .word_bytes = packing.word_bytes,
                      .depth = static_cast<int>(format.depth[index]),
                      .bit_shift = packing.shifts[index],
                      .big_endian = packing.big_endian};
  component.data = static_cast<const uint8_t*>(planes.data[plane]) + packing.offsets[index] +
                   (part.y >> component.shift_y) * component.row_stride +
                   ptrdiff_t{part.x >> component.shift_x} * component.pixel_stride;
  const GstMapInfo& memory = planes.map[planes.meta != nullptr ? plane : 0];
  if (memory.data != nullptr) check_inside(component, part, memory);
  return component;
}

/// All but the size and the components.
Frame describe(const VideoStream& stream) {
  const GstVideoInfo& info = stream.info();
  Frame frame;
  if (GST_VIDEO_INFO_IS_RGB(&info)) frame.model = ColourModel::rgb;
  if (GST_VIDEO_INFO_IS_GRAY(&info)) frame.model = ColourModel::grey;
  gdouble kr = 0;
  gdouble kb = 0;
  if (gst_video_color_matrix_get_Kr_Kb(info.colorimetry.matrix, &kr, &kb) != FALSE) {
    frame.kr = static_cast<float>(kr);
    frame.kb = static_cast<float>(kb);
  }
  frame.full_range = frame.model == ColourModel::yuv ? info.colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255
                                                     : info.colorimetry.range != GST_VIDEO_COLOR_RANGE_16_235;
  frame.orientation = stream.orientation();
  if (info.par_n > 0 && info.par_d > 0) {
    frame.pixel_aspect = static_cast<float>(info.par_n) / static_cast<float>(info.par_d);
  }
  return frame;
}

/// Changes only where the samples lie, so that a round trip keeps their values.
void repack(const GstVideoFrame& from, GstVideoFrame& to) {
  GstStructure* options = gst_structure_new(
      "options", GST_VIDEO_CONVERTER_OPT_CHROMA_MODE, GST_TYPE_VIDEO_CHROMA_MODE, GST_VIDEO_CHROMA_MODE_NONE,
      GST_VIDEO_CONVERTER_OPT_DITHER_METHOD, GST_TYPE_VIDEO_DITHER_METHOD, GST_VIDEO_DITHER_NONE, nullptr);
  const std::unique_ptr<GstVideoConverter, decltype(&gst_video_converter_free)> converter(
      gst_video_converter_new(&from.info, &to.info, options), gst_video_converter_free);
  require(converter != nullptr, "cannot convert {} video to {}", from.info.finfo->name, to.info.finfo->name);
  gst_video_converter_frame(converter.get(), &from, &to);
}

GstVideoInfo unpacked_info(const GstVideoInfo& packed, GstVideoFormat format) {
  GstVideoInfo info;
  gst_video_info_set_interlaced_format(&info, format, packed.interlace_mode, static_cast<guint>(packed.width),
                                       static_cast<guint>(packed.height));
  info.colorimetry = packed.colorimetry;
  info.fps_n = packed.fps_n;
  info.fps_d = packed.fps_d;
  return info;
}

}  // namespace

Orientation orientation_of(GstVideoOrientationMethod method) {
  switch (method) {
    case GST_VIDEO_ORIENTATION_90R: return Orientation::rotate_90;
    case GST_VIDEO_ORIENTATION_180: return Orientation::rotate_180;
    case GST_VIDEO_ORIENTATION_90L: return Orientation::rotate_270;
    case GST_VIDEO_ORIENTATION_HORIZ: return Orientation::mirror;
    case GST_VIDEO_ORIENTATION_VERT: return Orientation::flip;
    case GST_VIDEO_ORIENTATION_UL_LR: return Orientation::transpose;
    case GST_VIDEO_ORIENTATION_UR_LL: return Orientation::transverse;
    default: return Orientation::upright;
  }
}

GstVideoOrientationMethod method_of(Orientation orientation) {
  auto method = GST_VIDEO_ORIENTATION_IDENTITY;
  while (orientation_of(method) != orientation) method = static_cast<GstVideoOrientationMethod>(method + 1);
  return method;
}

GstVideoInfo info_of(const Image& image) {
  GstVideoInfo info;
  gst_video_info_set_format(&info, GST_VIDEO_FORMAT_RGB, image.width, image.height);
  return info;
}

BufferPtr buffer_of(const Image& image) {
  const GstVideoInfo info = info_of(image);
  auto* rgb = static_cast<uint8_t*>(g_try_malloc0(info.size));
  require(rgb != nullptr, "There is not enough memory for a picture of {}x{}.", image.width, image.height);
  for (ptrdiff_t y = 0; y < image.height; ++y)
    std::copy_n(image.pixels.get() + y * image.stride, 3 * image.width, rgb + y * info.stride[0]);
  return BufferPtr(gst_buffer_new_wrapped(rgb, info.size));
}

void VideoStream::observe(GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START) {
    orientation_ = Orientation::upright;
  } else if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) {
    GstCaps* caps = caps_in(event);
    GstVideoInfo info;
    if (gst_video_info_from_caps(&info, with_colour_matrix(caps).get()) == FALSE) {
      fail(Cause::bad_input, "these caps are not usable raw video: {}",
           take_string(gst_caps_to_string(caps)));
    }
    const PictureSource source = picture_source(event);
    require(source != PictureSource::garbled, Cause::bad_input,
            "this version of pngdec mixes up the colours of a 16-bit PNG: read the file with sluicesrc");
    transparent_ =
        source != PictureSource::none && GST_VIDEO_INFO_IS_RGB(&info) && GST_VIDEO_INFO_HAS_ALPHA(&info);
    info_ = info;
  } else if (const auto method = orientation_in(event)) {
    orientation_ = orientation_of(*method);
  }
}

const GstVideoInfo& VideoStream::info() const {
  require(info_.finfo != nullptr, Cause::bad_input,
          "a buffer came before its caps: upstream must say what video it sends");
  return info_;
}

Rect VideoStream::visible_part(GstBuffer* buffer) const {
  const GstVideoCropMeta* crop = gst_buffer_get_video_crop_meta(buffer);
  if (crop == nullptr || crop->width == 0 || crop->height == 0) return {0, 0, info().width, info().height};
  const GstVideoMeta* meta = gst_buffer_get_video_meta(buffer);
  const guint width = meta != nullptr ? meta->width : static_cast<guint>(info().width);
  const guint height = meta != nullptr ? meta->height : static_cast<guint>(info().height);
  require(crop->x < width && crop->y < height, Cause::bad_input,
          "a crop at {},{} lies outside its {}x{} video buffer", crop->x, crop->y, width, height);
  return {static_cast<int>(crop->x), static_cast<int>(crop->y),
          static_cast<int>(std::min(crop->width, width - crop->x)),
          static_cast<int>(std::min(crop->height, height - crop->y))};
}

void UnmapPlanes::operator()(GstVideoFrame* planes) const {
  gst_video_frame_unmap(planes);
  delete planes;
}

Planes map_video(GstBuffer* buffer, const GstVideoInfo& info, GstMapFlags access) {
  auto planes = std::make_unique<GstVideoFrame>();
  require(gst_video_frame_map(planes.get(), &info, buffer, access) != FALSE, Cause::bad_input,
          "cannot map a buffer of {} bytes as {}x{} {} video, which takes {}", gst_buffer_get_size(buffer),
          info.width, info.height, info.finfo->name, info.size);
  return Planes(planes.release());
}

bool is_in_system_memory(GstBuffer* buffer) {
  return gst_buffer_n_memory(buffer) == 0 ||
         gst_memory_is_type(gst_buffer_peek_memory(buffer, 0), GST_ALLOCATOR_SYSMEM) != FALSE;
}

BufferPtr download(GstBuffer* buffer, const GstVideoInfo& info) {
  const Planes from = map_video(buffer, info, GST_MAP_READ);
  GstVideoInfo whole =
      unpacked_info(from->info, info.finfo->format);  // which a crop may make larger than `info`
  BufferPtr copy(gst_buffer_new_wrapped(g_malloc0(whole.size), whole.size));
  gst_video_frame_copy(map_video(copy.get(), whole, GST_MAP_WRITE).get(), from.get());
  gst_buffer_copy_into(copy.get(), buffer, static_cast<GstBufferCopyFlags>(GST_BUFFER_COPY_METADATA), 0, -1);
  const auto drop_if_of_memory = [](GstBuffer* /*buffer*/, GstMeta** meta, gpointer /*data*/) -> gboolean {
    const GType api = (*meta)->info->api;
    if (api == GST_VIDEO_META_API_TYPE || api == GST_PARENT_BUFFER_META_API_TYPE) *meta = nullptr;
    return TRUE;
  };
  gst_buffer_foreach_meta(copy.get(), drop_if_of_memory, nullptr);
  gst_buffer_add_video_meta_full(copy.get(), from->flags, info.finfo->format, static_cast<guint>(whole.width),
                                 static_cast<guint>(whole.height), info.finfo->n_planes, whole.offset,
                                 whole.stride);
  return copy;
}

MappedFrame::MappedFrame(GstBuffer* buffer, const VideoStream& stream, GstMapFlags access)
    : planes_(map_video(buffer, stream.info(), access)), frame_(describe(stream)) {
  std::optional<Packing> packing = packing_of(*planes_->info.finfo);
  const bool flatten = stream.is_transparent() && (access & GST_MAP_WRITE) == 0;
  if (!packing || flatten) {
    const GstVideoInfo info =
        unpacked_info(planes_->info, flatten ? GST_VIDEO_FORMAT_RGBA : planes_->info.finfo->unpack_format);
    const BufferPtr copy(gst_buffer_new_allocate(nullptr, info.size, nullptr));
    unpacked_ = map_video(copy.get(), info, GST_MAP_READWRITE);
    repack(*planes_, *unpacked_);
    if (flatten)
      flatten_rgba(static_cast<uint8_t*>(unpacked_->data[0]), info.width, info.height, info.stride[0], false);
    packing = packing_of(*info.finfo);
    if (frame_.model == ColourModel::grey) frame_.model = ColourModel::yuv;
  }
  if (!packing) fail(Cause::bad_input, "{} video is not supported", planes_->info.finfo->name);
  part_ = stream.visible_part(buffer);
  frame_.width = part_.width;
  frame_.height = part_.height;
  const GstVideoFrame& planes = unpacked_ ? *unpacked_ : *planes_;
  for (size_t index = 0; index < colour_components(*planes.info.finfo); ++index) {
    frame_.components[index] = component_of(planes, *packing, index, part_);
  }
}

Component MappedFrame::alpha() const {
  const GstVideoFormatInfo& format = *planes_->info.finfo;
  require(!unpacked_ && GST_VIDEO_FORMAT_INFO_HAS_ALPHA(&format) && format.depth[GST_VIDEO_COMP_A] == 8,
          Cause::bad_input, "{} video has no 8-bit alpha channel: put videoconvert in front", format.name);
  Packing packing;
  packing.offsets[GST_VIDEO_COMP_A] = static_cast<int>(format.poffset[GST_VIDEO_COMP_A]);
  return component_of(*planes_, packing, GST_VIDEO_COMP_A, part_);
}

void MappedFrame::commit() {
  if (unpacked_) repack(*unpacked_, *planes_);
}

VideoBuffer::VideoBuffer(GstBuffer* buffer, const VideoStream& stream)
    : FrameBuffer(is_in_cuda_memory(buffer) ? cuda::kKind : "gstreamer"),
      buffer_(gst_buffer_ref(buffer)),
      stream_(stream),
      frame_(describe(stream)) {
  const Rect part = stream.visible_part(buffer);
  frame_.width = part.width;
  frame_.height = part.height;
  frame_.buffer = this;
  // Mapping system memory costs nothing, and a buffer that is too small is then refused as it is pushed.
  if (is_in_system_memory(buffer)) frame_ = mapped_frame();
}

const Frame* VideoBuffer::in_place() {
  std::call_once(placed_, [this] {
    // Anything else would be unpacked, which the host cannot do at the device's addresses.
    if (kind() != cuda::kKind || !packing_of(*stream_.info().finfo) || stream_.is_transparent()) return;
    await_cuda_writes(buffer_.get());
    on_device_.emplace(buffer_.get(), stream_, static_cast<GstMapFlags>(GST_MAP_READ | kMapCuda));
  });
  return on_device_ ? &on_device_->frame() : nullptr;
}

}  // namespace sluice::gst
