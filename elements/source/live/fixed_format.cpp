#include "elements/source/live/fixed_format.hpp"

#include <gst/audio/audio.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "elements/base/probe.hpp"
#include "elements/base/video.hpp"
#include "elements/source/plumbing.hpp"

namespace sluice::gst {
namespace {

using Conversion = std::function<BufferPtr(GstBuffer*)>;

BufferPtr buffer_like(GstBuffer* original, size_t size) {
  BufferPtr buffer(gst_buffer_new_wrapped(g_malloc0(size), size));
  gst_buffer_copy_into(buffer.get(), original,
                       static_cast<GstBufferCopyFlags>(GST_BUFFER_COPY_FLAGS | GST_BUFFER_COPY_TIMESTAMPS), 0,
                       -1);
  return buffer;
}

/// The converter's options for the largest centred part of `to` that has the shape of `from`.
GstStructure* letterbox(const GstVideoInfo& from, const GstVideoInfo& to) {
  const double shape = 1.0 * from.width * from.par_n / from.par_d * to.par_d / to.par_n / from.height;
  // Even borders keep subsampled colour in place.
  const auto border = [](int whole, double part) {
    return static_cast<int>(std::clamp(whole - part, 0.0, whole - 1.0)) / 4 * 2;
  };
  const int x = border(to.width, to.height * shape);
  const int y = border(to.height, to.width / shape);
  return gst_structure_new("options", GST_VIDEO_CONVERTER_OPT_DEST_X, G_TYPE_INT, x,
                           GST_VIDEO_CONVERTER_OPT_DEST_Y, G_TYPE_INT, y, GST_VIDEO_CONVERTER_OPT_DEST_WIDTH,
                           G_TYPE_INT, to.width - 2 * x, GST_VIDEO_CONVERTER_OPT_DEST_HEIGHT, G_TYPE_INT,
                           to.height - 2 * y, nullptr);
}

Conversion video_conversion(GstElement* element, const GstCaps* given, const GstCaps* kept) {
  GstVideoInfo from;
  GstVideoInfo to;
  require(gst_video_info_from_caps(&from, given) != FALSE && gst_video_info_from_caps(&to, kept) != FALSE,
          "its video has changed to a format that cannot be converted");
  if (from.width != to.width || from.height != to.height) {
    post_warning(element,
                 fmt::format("The camera's {}x{} is scaled to {}x{}, at which the muxer's file began.",
                             from.width, from.height, to.width, to.height));
  }
  // The converter wants these equal.
  to.fps_n = from.fps_n;
  to.fps_d = from.fps_d;
  to.interlace_mode = from.interlace_mode = GST_VIDEO_INTERLACE_MODE_PROGRESSIVE;
  GstVideoConverter* made = gst_video_converter_new(&from, &to, letterbox(from, to));
  require(made != nullptr, "cannot convert {} video to {}", from.finfo->name, to.finfo->name);
  return [from, to,
          converter = std::shared_ptr<GstVideoConverter>(made, gst_video_converter_free)](GstBuffer* buffer) {
    BufferPtr converted = buffer_like(buffer, to.size);
    gst_video_converter_frame(converter.get(), map_video(buffer, from, GST_MAP_READ).get(),
                              map_video(converted.get(), to, GST_MAP_WRITE).get());
    return converted;
  };
}

Conversion audio_conversion(GstElement* element, const GstCaps* given, const GstCaps* kept) {
  GstAudioInfo from;
  GstAudioInfo to;
  const bool known =
      gst_audio_info_from_caps(&from, given) != FALSE && gst_audio_info_from_caps(&to, kept) != FALSE;
  GstAudioConverter* made =
      known ? gst_audio_converter_new(GST_AUDIO_CONVERTER_FLAG_NONE, &from, &to, nullptr) : nullptr;
  require(made != nullptr, "its sound has changed to a format that cannot be converted");
  const std::shared_ptr<GstAudioConverter> converter(made, gst_audio_converter_free);
  if (from.rate != to.rate) {
    post_warning(element,
                 fmt::format("The camera's {} Hz are resampled to {}, at which the muxer's file began.",
                             from.rate, to.rate));
  }
  return [from, to, converter](GstBuffer* buffer) -> BufferPtr {
    GstAudioBuffer input;
    GstAudioBuffer output;
    require(gst_audio_buffer_map(&input, &from, buffer, GST_MAP_READ) != FALSE,
            "cannot map a buffer of sound");
    const gsize samples = gst_audio_converter_get_out_frames(converter.get(), input.n_samples);
    BufferPtr converted = samples > 0 ? buffer_like(buffer, samples * to.bpf) : nullptr;
    if (converted) {
      if (to.layout == GST_AUDIO_LAYOUT_NON_INTERLEAVED)
        gst_buffer_add_audio_meta(converted.get(), &to, samples, nullptr);
      gst_audio_buffer_map(&output, &to, converted.get(), GST_MAP_WRITE);
      gst_audio_converter_samples(converter.get(), GST_AUDIO_CONVERTER_FLAG_NONE, input.planes,
                                  input.n_samples, output.planes, samples);
      gst_audio_buffer_unmap(&output);
    }
    gst_audio_buffer_unmap(&input);
    return converted;
  };
}

/// Null if none is needed.
Conversion conversion_for(GstPad* sink, const GstCaps* given) {
  const CapsPtr kept(gst_pad_get_current_caps(sink));
  if (gst_caps_is_equal(given, kept.get()) != FALSE) return nullptr;
  const auto make = media_type(kept.get()) == "audio/x-raw" ? audio_conversion : video_conversion;
  return make(GST_PAD_PARENT(sink), given, kept.get());
}

}  // namespace

void fix_format(GstPad* sink) {
  constexpr const char* kMark = "sluice-fixed-format";
  if (g_object_get_data(G_OBJECT(sink), kMark) != nullptr) return;
  const CapsPtr kept(gst_pad_get_current_caps(sink));
  if (!kept || gst_caps_features_contains(gst_caps_get_features(kept.get(), 0),
                                          GST_CAPS_FEATURE_MEMORY_SYSTEM_MEMORY) == FALSE)
    return;
  g_object_set_data(G_OBJECT(sink), kMark, sink);
  add_pad_probe(sink, GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                [convert = Conversion()](GstPad* pad, GstPadProbeInfo* info) mutable {
                  if (GstEvent* event = probed_event(info)) {
                    if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS) return GST_PAD_PROBE_OK;
                    // A pad that has been stopped has no caps: the pipeline begins a new file.
                    if (gst_pad_has_current_caps(pad) == FALSE) {
                      g_object_set_data(G_OBJECT(pad), kMark, nullptr);
                      return GST_PAD_PROBE_REMOVE;
                    }
                    convert = conversion_for(pad, caps_in(event));
                    return GST_PAD_PROBE_DROP;
                  }
                  if (!convert) return GST_PAD_PROBE_OK;
                  BufferPtr converted = convert(GST_PAD_PROBE_INFO_BUFFER(info));
                  if (!converted) return GST_PAD_PROBE_DROP;
                  replace_probed(info, converted.release());
                  return GST_PAD_PROBE_OK;
                });
}

}  // namespace sluice::gst
