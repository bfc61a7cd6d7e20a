#include "elements/base/filler.hpp"

#include <gst/audio/audio.h>

#include "elements/base/probe.hpp"
#include "elements/base/video.hpp"

namespace sluice::gst {
namespace {

/// The name of the gap event's field, and of the reference of a meta that converters copy.
constexpr const char* kFiller = "timestamp/x-sluice-filler";

CapsPtr filler_reference() {
  static GstStaticCaps caps = GST_STATIC_CAPS(kFiller);
  return CapsPtr(gst_static_caps_get(&caps));
}

/// Black is drawn as one pixel, which the library stretches to any format.
BufferPtr black_frame(const GstVideoInfo& info) {
  GstVideoInfo pixel;
  gst_video_info_set_format(&pixel, GST_VIDEO_FORMAT_RGBx, 1, 1);
  GstVideoInfo whole = info;
  pixel.fps_n = whole.fps_n;
  pixel.fps_d = whole.fps_d;
  whole.interlace_mode = GST_VIDEO_INTERLACE_MODE_PROGRESSIVE;
  GstVideoConverter* converter = gst_video_converter_new(
      &pixel, &whole,
      gst_structure_new("options", GST_VIDEO_CONVERTER_OPT_RESAMPLER_METHOD, GST_TYPE_VIDEO_RESAMPLER_METHOD,
                        GST_VIDEO_RESAMPLER_METHOD_NEAREST, nullptr));
  if (converter == nullptr) return nullptr;
  const BufferPtr source(gst_buffer_new_wrapped(g_malloc0(pixel.size), pixel.size));
  BufferPtr frame(gst_buffer_new_wrapped(g_malloc0(whole.size), whole.size));
  gst_video_converter_frame(converter, map_video(source.get(), pixel, GST_MAP_READ).get(),
                            map_video(frame.get(), whole, GST_MAP_WRITE).get());
  gst_video_converter_free(converter);
  return frame;
}

BufferPtr silence(const GstAudioInfo& info, GstClockTime duration) {
  const gsize samples = gst_util_uint64_scale_int_round(duration, info.rate, GST_SECOND);
  const gsize size = samples * info.bpf;
  gpointer data = g_malloc(size);
  gst_audio_format_info_fill_silence(info.finfo, data, size);
  BufferPtr buffer(gst_buffer_new_wrapped(data, size));
  if (info.layout == GST_AUDIO_LAYOUT_NON_INTERLEAVED)
    gst_buffer_add_audio_meta(buffer.get(), &info, samples, nullptr);
  return buffer;
}

}  // namespace

BufferPtr filler_buffer(const GstCaps* caps, GstClockTime start, GstClockTime duration) {
  if (caps == nullptr) return nullptr;
  BufferPtr buffer;
  if (gst_structure_has_name(gst_caps_get_structure(caps, 0), "audio/x-raw") != FALSE) {
    if (GstAudioInfo info; gst_audio_info_from_caps(&info, caps) != FALSE) buffer = silence(info, duration);
  } else if (GstVideoInfo info; gst_video_info_from_caps(&info, caps) != FALSE) {
    buffer = black_frame(info);
  }
  if (!buffer) return nullptr;
  buffer->pts = start;
  buffer->duration = duration;
  gst_buffer_add_reference_timestamp_meta(buffer.get(), filler_reference().get(), 0, GST_CLOCK_TIME_NONE);
  return buffer;
}

void pass_filler_as_gaps(GstPad* sink, GstPad* source) {
  add_pad_probe(sink, GST_PAD_PROBE_TYPE_BUFFER, [](GstPad* pad, GstPadProbeInfo* info) {
    GstBuffer* buffer = GST_PAD_PROBE_INFO_BUFFER(info);
    if (gst_buffer_get_reference_timestamp_meta(buffer, filler_reference().get()) == nullptr)
      return GST_PAD_PROBE_OK;
    GstEvent* gap = gst_event_new_gap(buffer->pts, buffer->duration);
    gst_structure_set(gst_event_writable_structure(gap), kFiller, G_TYPE_BOOLEAN, TRUE, nullptr);
    gst_pad_send_event(pad, gap);
    return GST_PAD_PROBE_DROP;
  });
  add_pad_probe(source, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, [](GstPad* pad, GstPadProbeInfo* info) {
    GstEvent* event = probed_event(info);
    if (GST_EVENT_TYPE(event) != GST_EVENT_GAP ||
        gst_structure_has_field(gst_event_get_structure(event), kFiller) == FALSE)
      return GST_PAD_PROBE_OK;
    GstClockTime start = 0;
    GstClockTime duration = 0;
    gst_event_parse_gap(event, &start, &duration);
    const CapsPtr caps(gst_pad_get_current_caps(pad));
    BufferPtr buffer =
        GST_CLOCK_TIME_IS_VALID(duration) ? filler_buffer(caps.get(), start, duration) : nullptr;
    if (!buffer) return GST_PAD_PROBE_OK;
    gst_pad_push(pad, buffer.release());
    return GST_PAD_PROBE_DROP;
  });
}

}  // namespace sluice::gst
