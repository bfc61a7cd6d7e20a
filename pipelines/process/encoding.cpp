#include "pipelines/process/encoding.hpp"

#include <gst/video/video.h>

#include <utility>

#include "core/base/cores.hpp"
#include "elements/base/probe.hpp"
#include "elements/base/stock_video.hpp"

namespace sluice::process {
namespace {

gst::CapsPtr film_caps(GstCaps* first) {
  constexpr int kLeastSide = 16;
  GstVideoInfo info;
  require(gst_video_info_from_caps(&info, first) != FALSE, "its frames are not raw video");
  const auto even = [&](int side) { return std::max(side + side % 2, kLeastSide); };
  gst::CapsPtr caps(gst_caps_new_simple("video/x-raw", "format", G_TYPE_STRING, "I420", "width", G_TYPE_INT,
                                        even(info.width), "height", G_TYPE_INT, even(info.height),
                                        "pixel-aspect-ratio", GST_TYPE_FRACTION, info.par_n, info.par_d,
                                        nullptr));
  // The converter copies grey's levels as they are, whatever range it then claims.
  if (GST_VIDEO_INFO_IS_GRAY(&info)) gst::set_colorimetry(caps.get(), info.colorimetry);
  return caps;
}

gst::CapsPtr sound_caps(GstCaps* first) {
  constexpr int kSurround = 6;
  int channels = 2;
  gst_structure_get_int(gst_caps_get_structure(first, 0), "channels", &channels);
  if (channels != 1 && channels != kSurround) channels = 2;
  return gst::CapsPtr(gst_caps_new_simple("audio/x-raw", "rate", G_TYPE_INT, 48000, "channels", G_TYPE_INT,
                                          channels, nullptr));
}

/// The muxer takes one format for a whole track. So the first that reaches a converter sets its filter.
void hold_format(GstElement* converter, GstElement* filter, gst::CapsPtr (*choose)(GstCaps*)) {
  const gst::PadPtr pad(gst_element_get_static_pad(converter, "sink"));
  gst::add_pad_probe(
      pad.get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, [=](GstPad* /*pad*/, GstPadProbeInfo* info) {
        if (GST_EVENT_TYPE(info->data) != GST_EVENT_CAPS) return GST_PAD_PROBE_OK;
        g_object_set(filter, "caps", choose(gst::caps_in(GST_EVENT_CAST(info->data))).get(), nullptr);
        return GST_PAD_PROBE_REMOVE;
      });
}

/// The encoder's first packet holds only its delay, which nothing would tell a player to skip.
void drop_priming(GstElement* encoder) {
  const gst::PadPtr pad(gst_element_get_static_pad(encoder, "src"));
  gst::add_pad_probe(
      pad.get(), GST_PAD_PROBE_TYPE_BUFFER,
      [before = std::optional<GstClockTime>()](GstPad* /*pad*/, GstPadProbeInfo* info) mutable {
        GstBuffer* packet = gst::writable_buffer(info);
        const std::optional<GstClockTime> time = std::exchange(before, packet->pts);
        if (!time) return GST_PAD_PROBE_DROP;
        packet->pts = packet->dts = *time;
        return GST_PAD_PROBE_OK;
      });
}

/// Raw H.264 has no times, and those of files that were joined start again.
class RisingTimes {
 public:
  void mend(GstBuffer* frame) {
    if (GST_BUFFER_DURATION_IS_VALID(frame) && frame->duration > 0) step_ = frame->duration;
    const GstClockTime next = last_ ? *last_ + step_ : 0;
    if (!GST_BUFFER_PTS_IS_VALID(frame)) {
      frame->pts = next;
    } else {
      if (last_ && frame->pts + offset_ + GST_SECOND < *last_) offset_ = next - frame->pts;
      frame->pts = std::max(frame->pts + offset_, last_ ? *last_ + GST_MSECOND : 0);
    }
    last_ = frame->pts;
    frame->duration = step_;
  }

 private:
  GstClockTime step_ = GST_SECOND / 25;
  GstClockTime offset_ = 0;
  std::optional<GstClockTime> last_;
};

}  // namespace

void add_film(Launch& launch, const std::string& path) {
  constexpr int kMostThreads = 8;
  launch.add_text(
      "queue max-size-buffers=3 max-size-bytes=0 max-size-time=0 ! videoconvertscale name=scaler ! "
      "capsfilter name=size caps=video/x-raw,format=I420");
  // With B-frames, the muxer would end a film of uneven times before its last frames.
  launch.add_text(fmt::format(
      "x264enc name=encoder speed-preset=veryfast bframes=0 pass=qual quantizer=21 vbv-buf-capacity=0 "
      "threads={} ! video/x-h264,profile=high ! queue",
      std::min(available_cores(), kMostThreads)));
  launch.add("mp4mux", "mux", {{"faststart", "true"}, {"faststart-file", path + ".data"}});
  launch.add("filesink", "file", {{"location", path}, {"async", "false"}});
}

void add_sound_of_film(Launch& launch) {
  launch.add_text(
      "audioconvert name=mixer ! audioresample ! capsfilter name=channels ! audiorate skip-to-first=true ! "
      "avenc_aac name=aac ! aacparse ! queue ! mux.");
}

void steady_film(const library::PipelineHost& host, bool with_sound) {
  hold_format(host.element("scaler"), host.element("size"), film_caps);
  if (with_sound) {
    hold_format(host.element("mixer"), host.element("channels"), sound_caps);
    drop_priming(host.element("aac"));
  }
  const gst::PadPtr encoder(gst_element_get_static_pad(host.element("encoder"), "sink"));
  gst::add_pad_probe(encoder.get(), GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                     [times = RisingTimes()](GstPad* pad, GstPadProbeInfo* info) mutable {
                       if (GST_IS_BUFFER(info->data)) {
                         times.mend(gst::writable_buffer(info));
                         return GST_PAD_PROBE_OK;
                       }
                       // The muxer would refuse another frame rate.
                       return GST_EVENT_TYPE(info->data) == GST_EVENT_CAPS &&
                                      gst_pad_has_current_caps(pad) != FALSE
                                  ? GST_PAD_PROBE_DROP
                                  : GST_PAD_PROBE_OK;
                     });
}

}  // namespace sluice::process
