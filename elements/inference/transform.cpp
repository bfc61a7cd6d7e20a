#include "core/media/transform/transformer.hpp"
#include "elements/base/video_inference.hpp"

namespace sluice::gst {
namespace {

/// Those that `store_pixels` can write.
CapsPtr output_caps() {
  return CapsPtr(gst_caps_from_string(GST_VIDEO_CAPS_MAKE(
      "{ I420, NV12, YV12, NV21, Y42B, Y444, RGB, BGR, RGBx, BGRx, RGBA, BGRA, GRAY8 }")));
}

class Transform final : public VideoInference {
 public:
  explicit Transform(GstElement* element) : VideoInference(element, Task::transform) {}

 private:
  void on_model(const Analyser& analyser) override {
    scale_ = analyser.transformer()->scale();
    gives_colour_ = analyser.transformer()->gives_colour();
  }

  /// Any format can become any other. The size is known only once the model is.
  [[nodiscard]] CapsPtr transform_caps(GstPadDirection direction, GstCaps* caps) const override {
    const int scale = scale_;
    CapsPtr other(gst_caps_new_empty());
    for (guint index = 0; index < gst_caps_get_size(caps); ++index) {
      GstStructure* video = gst_structure_copy(gst_caps_get_structure(caps, index));
      gst_structure_remove_fields(video, "format", "colorimetry", "chroma-site", "texture-target", nullptr);
      for (const char* side : {"width", "height"}) {
        int size = 0;
        if (scale == 1) continue;
        const bool is_fixed =
            scale > 0 && gst_structure_get_int(video, side, &size) != FALSE && size <= INT32_MAX / scale;
        gst_structure_remove_field(video, side);
        if (is_fixed)
          gst_structure_set(video, side, G_TYPE_INT,
                            direction == GST_PAD_SINK ? size * scale : std::max(size / scale, 1), nullptr);
      }
      gst_caps_append_structure_full(other.get(), video,
                                     direction == GST_PAD_SINK ? nullptr : gst_caps_features_new_any());
    }
    return intersect((direction == GST_PAD_SINK ? output_caps() : raw_video_caps()).get(), other.get());
  }

  /// The input's format and colours, if downstream takes them.
  CapsPtr fixate_caps(GstCaps* incaps, CapsPtr outcaps) override {
    GstVideoInfo info;
    gst_video_info_from_caps(&info, incaps);
    const bool is_rgb = GST_VIDEO_INFO_IS_RGB(&info);
    const bool keeps = !GST_VIDEO_INFO_IS_GRAY(&info) || !gives_colour_;
    for (const char* format : {keeps ? info.finfo->name : "I420", is_rgb ? "RGB" : "I420"}) {
      CapsPtr narrowed = intersect(
          outcaps.get(),
          CapsPtr(gst_caps_new_simple("video/x-raw", "format", G_TYPE_STRING, format, nullptr)).get());
      if (gst_caps_is_empty(narrowed.get()) != FALSE) continue;
      outcaps = std::move(narrowed);
      break;
    }
    outcaps.reset(gst_caps_make_writable(gst_caps_truncate(outcaps.release())));
    GstStructure* video = gst_caps_get_structure(outcaps.get(), 0);
    gst_structure_fixate_field(video, "format");
    const GstVideoFormatInfo* format =
        gst_video_format_get_info(gst_video_format_from_string(gst_structure_get_string(video, "format")));
    if (GST_VIDEO_INFO_IS_YUV(&info) && GST_VIDEO_FORMAT_INFO_IS_YUV(format)) {
      // Left unsaid, they would be guessed from the new size.
      const std::string colours = take_string(gst_video_colorimetry_to_string(&info.colorimetry));
      if (gst_structure_has_field(video, "colorimetry") != FALSE) {
        gst_structure_fixate_field_string(video, "colorimetry", colours.c_str());
      } else if (!colours.empty()) {
        gst_structure_set(video, "colorimetry", G_TYPE_STRING, colours.c_str(), nullptr);
      }
    }
    return CapsPtr(gst_caps_fixate(outcaps.release()));
  }

  std::atomic<int> scale_ = 0;
  std::atomic<bool> gives_colour_ = false;
};

}  // namespace

extern const ElementType kTransform{
    .name = "sluicetransform",
    .type_name = "GstSluiceTransform",
    .title = "Sluice transform",
    .classification = "Filter/Effect/Video",
    .description =
        "Gives a model's output as video: enlarged, brightened, denoised, or depth or flow in colours",
    .caps = raw_video_caps,
    .properties = Transform::properties<kTransformElement>,
    .create = create<Transform>,
    .source_caps = output_caps,
};

}  // namespace sluice::gst
