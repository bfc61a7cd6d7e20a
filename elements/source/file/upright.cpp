#include "elements/source/file/upright.hpp"

#include <opencv2/core.hpp>

#include <algorithm>
#include <optional>

#include "core/base/error.hpp"
#include "core/frame/sample.hpp"
#include "elements/base/probe.hpp"
#include "elements/base/video.hpp"

namespace sluice::gst {
namespace {

/// The plane that holds a component, with all the bytes of a pixel as one element.
cv::Mat plane_of(const GstVideoFrame* frame, guint component) {
  return {GST_VIDEO_FRAME_COMP_HEIGHT(frame, component), GST_VIDEO_FRAME_COMP_WIDTH(frame, component),
          CV_8UC(GST_VIDEO_FRAME_COMP_PSTRIDE(frame, component)),
          frame->data[GST_VIDEO_FRAME_COMP_PLANE(frame, component)],
          static_cast<size_t>(GST_VIDEO_FRAME_COMP_STRIDE(frame, component))};
}

/// The format itself if each of its planes can be turned alone, or else one without subsampling.
GstVideoFormat turnable_format(const GstVideoFormatInfo& format, const Turn& turn) {
  constexpr unsigned kIndirect =
      GST_VIDEO_FORMAT_FLAG_COMPLEX | GST_VIDEO_FORMAT_FLAG_TILED | GST_VIDEO_FORMAT_FLAG_PALETTE;
  bool turnable = (format.flags & kIndirect) == 0;
  for (guint index = 0; index < format.n_components; ++index) {
    const bool subsampled = format.w_sub[index] > 0 || format.h_sub[index] > 0;
    turnable = turnable && format.pixel_stride[index] > 0 &&
               !(subsampled && format.plane[index] == format.plane[0]) &&
               !(turn.swap_axes && format.w_sub[index] != format.h_sub[index]);
  }
  if (turnable) return format.format;
  if (GST_VIDEO_FORMAT_INFO_IS_RGB(&format)) return format.unpack_format;
  if (GST_VIDEO_FORMAT_INFO_IS_GRAY(&format)) return GST_VIDEO_FORMAT_GRAY16_LE;
  return format.bits <= 8        ? GST_VIDEO_FORMAT_Y444
         : format.depth[0] <= 10 ? GST_VIDEO_FORMAT_Y444_10LE
                                 : GST_VIDEO_FORMAT_Y444_16LE;
}

/// Progressive video of another format and size, with the colours of `like`.
GstVideoInfo progressive_info(const GstVideoInfo& like, GstVideoFormat format, int width, int height) {
  GstVideoInfo info;
  require(gst_video_info_set_format(&info, format, width, height) != FALSE, "a frame of {}x{} is too large",
          width, height);
  info.colorimetry = like.colorimetry;
  if (format == like.finfo->format) info.chroma_site = like.chroma_site;
  return info;
}

BufferPtr allocate(const GstVideoInfo& info) {
  BufferPtr buffer(gst_buffer_new_allocate(nullptr, info.size, nullptr));
  gst_buffer_memset(buffer.get(), 0, 0, info.size);  // the padding of rows may reach a file
  return buffer;
}

/// How frames of one format and orientation become upright.
class Conversion {
 public:
  Conversion(const GstVideoInfo& stored, Orientation orientation)
      : turn_(turn_of(orientation)), turns_(orientation != Orientation::upright), stored_(stored) {
    const bool fields = stored.interlace_mode == GST_VIDEO_INTERLACE_MODE_ALTERNATE;
    const GstVideoFormat format = turns_ ? turnable_format(*stored.finfo, turn_) : stored.finfo->format;
    field_ =
        progressive_info(stored, stored.finfo->format, stored.width, GST_VIDEO_INFO_FIELD_HEIGHT(&stored));
    whole_ = progressive_info(stored, format, stored.width, stored.height);
    shown_ = turn_.swap_axes ? progressive_info(stored, format, stored.height, stored.width) : whole_;
    if (fields || format != stored.finfo->format) {
      converter_.reset(gst_video_converter_new(&field_, &whole_, nullptr));
      require(converter_ != nullptr, "cannot turn {} video upright", stored.finfo->name);
    }
    shown_.par_n = turn_.swap_axes ? stored.par_d : stored.par_n;
    shown_.par_d = turn_.swap_axes ? stored.par_n : stored.par_d;
    gst_util_fraction_multiply(stored.fps_n, stored.fps_d, fields ? 2 : 1, 1, &shown_.fps_n, &shown_.fps_d);
  }

  [[nodiscard]] CapsPtr caps() const { return CapsPtr(gst_video_info_to_caps(&shown_)); }

  [[nodiscard]] BufferPtr apply(GstBuffer* stored) const {
    BufferPtr shown = converter_ ? converted(stored) : nullptr;
    if (turns_) shown = shown ? turned(shown.get(), whole_) : turned(stored, stored_);
    gst_buffer_copy_into(shown.get(), stored, static_cast<GstBufferCopyFlags>(GST_BUFFER_COPY_METADATA), 0,
                         -1);
    GST_BUFFER_FLAG_UNSET(shown.get(), GST_VIDEO_BUFFER_FLAG_INTERLACED | GST_VIDEO_BUFFER_FLAG_TFF |
                                           GST_VIDEO_BUFFER_FLAG_RFF | GST_VIDEO_BUFFER_FLAG_ONEFIELD);
    const auto drop_if_of_pixels = [](GstBuffer* /*buffer*/, GstMeta** meta, gpointer /*data*/) -> gboolean {
      if (gst_meta_api_type_has_tag((*meta)->info->api, g_quark_from_static_string(GST_META_TAG_VIDEO_STR)) !=
          FALSE)
        *meta = nullptr;
      return TRUE;
    };
    gst_buffer_foreach_meta(shown.get(), drop_if_of_pixels, nullptr);
    return shown;
  }

 private:
  BufferPtr converted(GstBuffer* stored) const {
    BufferPtr whole = allocate(whole_);
    const Planes from = map_video(stored, stored_, GST_MAP_READ);
    from->info.interlace_mode = GST_VIDEO_INTERLACE_MODE_PROGRESSIVE;
    from->info.height = field_.height;
    from->flags = GST_VIDEO_FRAME_FLAG_NONE;
    gst_video_converter_frame(converter_.get(), from.get(),
                              map_video(whole.get(), whole_, GST_MAP_WRITE).get());
    return whole;
  }

  BufferPtr turned(GstBuffer* buffer, const GstVideoInfo& info) const {
    BufferPtr shown = allocate(shown_);
    const Planes from = map_video(buffer, info, GST_MAP_READ);
    const Planes to = map_video(shown.get(), shown_, GST_MAP_WRITE);
    // Reversing an axis and then swapping is swapping and then reversing the other.
    const bool across = turn_.swap_axes ? turn_.reverse_y : turn_.reverse_x;
    const bool down = turn_.swap_axes ? turn_.reverse_x : turn_.reverse_y;
    for (guint component = 0; component < info.finfo->n_components; ++component) {
      const guint* planes = info.finfo->plane;
      if (std::count(planes, planes + component, planes[component]) > 0) continue;
      cv::Mat source = plane_of(from.get(), component);
      cv::Mat target = plane_of(to.get(), component);
      if (turn_.swap_axes) {
        cv::transpose(source, target);
        source = target;
      }
      if (across || down) cv::flip(source, target, across && down ? -1 : across ? 1 : 0);
    }
    return shown;
  }

  Turn turn_;
  bool turns_;
  GstVideoInfo stored_;
  GstVideoInfo field_{};  ///< what a buffer holds, taken as a frame
  GstVideoInfo whole_{};  ///< at full height, in a format that can be turned
  GstVideoInfo shown_{};
  std::unique_ptr<GstVideoConverter, decltype(&gst_video_converter_free)> converter_{
      nullptr, gst_video_converter_free};
};

/// The probe on the sink's pad.
class Upright {
 public:
  void see(GstPad* pad, GstPadProbeInfo* info) {
    GstEvent* event = probed_event(info);
    if (event == nullptr) {
      if (planned_ != stream_.orientation()) send_caps(pad);
      if (conversion_) replace_probed(info, conversion_->apply(GST_PAD_PROBE_INFO_BUFFER(info)).release());
    } else if (GST_EVENT_IS_SERIALIZED(event) && event != own_event_) {
      stream_.observe(event);
      if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) {
        stored_.reset(gst_event_ref(event));
        replace_probed(info, plan().release());
      } else if (GST_EVENT_TYPE(event) == GST_EVENT_TAG) {
        GstTagList* tags = nullptr;
        gst_event_parse_tag(event, &tags);
        tags = gst_tag_list_copy(tags);
        gst_tag_list_remove_tag(tags, GST_TAG_IMAGE_ORIENTATION);
        replace_probed(info, gst_event_new_tag(tags));
      }
    }
  }

  [[nodiscard]] bool converts() const { return conversion_.has_value(); }

 private:
  /// Gives the caps event for what will come out.
  EventPtr plan() {
    planned_ = stream_.orientation();
    conversion_.reset();
    if (planned_ == Orientation::upright &&
        stream_.info().interlace_mode != GST_VIDEO_INTERLACE_MODE_ALTERNATE)
      return EventPtr(gst_event_ref(stored_.get()));
    return EventPtr(gst_event_new_caps(conversion_.emplace(stream_.info(), planned_).caps().get()));
  }

  /// The tag comes after the caps that it changes.
  void send_caps(GstPad* pad) {
    const EventPtr caps = plan();
    own_event_ = caps.get();
    gst_pad_send_event(pad, gst_event_ref(caps.get()));
    own_event_ = nullptr;
  }

  VideoStream stream_;
  EventPtr stored_;  ///< the decoder's caps
  Orientation planned_ = Orientation::upright;
  std::optional<Conversion> conversion_;
  GstEvent* own_event_ = nullptr;
};

}  // namespace

void show_upright(GstAppSink* sink, std::atomic<bool>& converts) {
  const CapsPtr given(gst_app_sink_get_caps(sink));
  if (given) {
    const CapsPtr caps(gst_caps_copy(given.get()));
    gst_caps_append(caps.get(), gst_caps_from_string("video/x-raw(" GST_CAPS_FEATURE_FORMAT_INTERLACED ")"));
    gst_app_sink_set_caps(sink, caps.get());
  }
  add_pad_probe(GST_BASE_SINK_PAD(sink), GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                [upright = std::make_shared<Upright>(), &converts](GstPad* pad, GstPadProbeInfo* info) {
                  upright->see(pad, info);
                  if (GST_IS_BUFFER(info->data)) converts = upright->converts();
                  return GST_PAD_PROBE_OK;
                });
}

/// GStreamer is asked which name stands for the turn, so that this agrees with whatever reads the tag.
EventPtr orientation_event(GstVideoOrientationMethod method) {
  for (const char* name : {"rotate-0", "rotate-90", "rotate-180", "rotate-270", "flip-rotate-0",
                           "flip-rotate-90", "flip-rotate-180", "flip-rotate-270"}) {
    GstTagList* tags = gst_tag_list_new(GST_TAG_IMAGE_ORIENTATION, name, nullptr);
    EventPtr event(gst_event_new_tag(tags));
    GstVideoOrientationMethod meant{};
    if (gst_video_orientation_from_tag(tags, &meant) != FALSE && meant == method) return event;
  }
  fail("no orientation tag stands for method {}", static_cast<int>(method));
}

}  // namespace sluice::gst
