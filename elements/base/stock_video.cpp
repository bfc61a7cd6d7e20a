#include "elements/base/stock_video.hpp"

#include <algorithm>

#include "elements/base/pads.hpp"
#include "elements/base/probe.hpp"

namespace sluice::gst {
namespace {

/// Shows `visit` each element upstream, nearest first, until it returns false. The pad is the one that feeds
/// the element: it has stored an event before passing it on, whereas the element's own does so afterwards.
void walk_upstream(GstPad* sink, const std::function<bool(GstElement*, GstPad*)>& visit) {
  constexpr int kMostSteps = 1000;  // a pipeline may have a loop
  PadPtr output(gst_pad_get_peer(sink));
  for (int step = 0; output && step < kMostSteps; ++step) {
    const ObjectPtr<GstElement> element(gst_pad_get_parent_element(output.get()));
    const std::vector<PadPtr> inputs = internal_links(output.get());
    output.reset(inputs.empty() ? nullptr : gst_pad_get_peer(inputs.front().get()));
    if (element && output && !visit(element.get(), output.get())) return;
  }
}

bool is_tagged(GstPad* pad, GstVideoOrientationMethod method) {
  return std::ranges::any_of(sticky_events(pad, GST_EVENT_TAG),
                             [&](const EventPtr& event) { return orientation_in(event.get()) == method; });
}

/// Whether an element that got this tag turns the picture as the tag asks, by itself or because it was told
/// to.
bool is_applied_upstream(GstPad* sink, GstVideoOrientationMethod method) {
  bool applied = false;
  walk_upstream(sink, [&](GstElement* element, GstPad* input) {
    if (!is_tagged(input, method)) return false;
    const GParamSpec* spec = g_object_class_find_property(G_OBJECT_GET_CLASS(element), "video-direction");
    GstVideoOrientationMethod direction = GST_VIDEO_ORIENTATION_IDENTITY;
    if (spec != nullptr && spec->value_type == GST_TYPE_VIDEO_ORIENTATION_METHOD)
      g_object_get(element, spec->name, &direction, nullptr);
    applied = direction == GST_VIDEO_ORIENTATION_AUTO || direction == method;
    return !applied;
  });
  return applied;
}

void correct_tags(GstPad* sink, GstPadProbeInfo* info) {
  const GstVideoOrientationMethod method =
      orientation_in(probed_event(info)).value_or(GST_VIDEO_ORIENTATION_IDENTITY);
  if (method == GST_VIDEO_ORIENTATION_IDENTITY || !is_applied_upstream(sink, method)) return;
  GstTagList* tags = nullptr;
  gst_event_parse_tag(probed_event(info), &tags);
  tags = gst_tag_list_copy(tags);
  gst_tag_list_add(tags, GST_TAG_MERGE_REPLACE, GST_TAG_IMAGE_ORIENTATION, "rotate-0", nullptr);
  replace_probed(info, gst_event_new_tag(tags));
}

std::string format_in(GstCaps* caps) {
  const gchar* format =
      caps != nullptr ? gst_structure_get_string(gst_caps_get_structure(caps, 0), "format") : nullptr;
  return format != nullptr ? format : "";
}

bool is_gstreamer_1_22() {
  guint major = 0;
  guint minor = 0;
  guint rest = 0;
  gst_version(&major, &minor, &rest, &rest);
  return major == 1 && minor == 22;
}

void mark_picture(GstPad* sink, GstEvent* event) {
  GstCaps* caps = caps_in(event);
  if (!gst_structure_has_name(gst_caps_get_structure(caps, 0), "video/x-raw")) return;
  std::string decoded = format_in(caps);
  bool converted = false;
  PictureSource source = PictureSource::none;
  walk_upstream(sink, [&](GstElement* element, GstPad* input) {
    if (GST_IS_BIN(element)) return true;
    const CapsPtr before(gst_pad_get_current_caps(input));
    if (!is_of_type(element, GST_ELEMENT_FACTORY_TYPE_DECODER)) {
      decoded = format_in(before.get());
      converted = converted || decoded != format_in(caps);
      return !decoded.empty();
    }
    if (!converted && is_of_type(element, GST_ELEMENT_FACTORY_TYPE_MEDIA_IMAGE))
      source = PictureSource::decoder;
    if (factory_name(element) == "pngdec" && decoded == "ARGB64" && is_gstreamer_1_22())
      source = PictureSource::garbled;
    return false;
  });
  gst_mini_object_set_qdata(GST_MINI_OBJECT(event), picture_source_key(), GINT_TO_POINTER(source), nullptr);
}

}  // namespace

void correct_stock_video(GstPad* sink) {
  add_pad_probe(sink, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, [](GstPad* pad, GstPadProbeInfo* info) {
    const GstEventType type = GST_EVENT_TYPE(probed_event(info));
    if (type == GST_EVENT_TAG) correct_tags(pad, info);
    if (type == GST_EVENT_CAPS) mark_picture(pad, probed_event(info));
    return GST_PAD_PROBE_OK;
  });
}

void set_colorimetry(GstCaps* caps, const GstVideoColorimetry& colours) {
  gst_caps_set_simple(caps, "colorimetry", G_TYPE_STRING,
                      take_string(gst_video_colorimetry_to_string(&colours)).c_str(), nullptr);
}

CapsPtr with_colour_matrix(GstCaps* caps) {
  const char* text = gst_structure_get_string(gst_caps_get_structure(caps, 0), "colorimetry");
  GstVideoColorimetry stated{};
  GstVideoInfo info;
  if (text == nullptr || gst_video_colorimetry_from_string(&stated, text) == FALSE ||
      stated.matrix != GST_VIDEO_COLOR_MATRIX_UNKNOWN || gst_video_info_from_caps(&info, caps) == FALSE ||
      GST_VIDEO_INFO_IS_RGB(&info))
    return CapsPtr(gst_caps_ref(caps));
  if (GST_VIDEO_INFO_IS_GRAY(&info)) info.colorimetry.matrix = GST_VIDEO_COLOR_MATRIX_BT601;
  if (stated.range != GST_VIDEO_COLOR_RANGE_UNKNOWN) info.colorimetry.range = stated.range;
  CapsPtr mended(gst_caps_copy(caps));
  set_colorimetry(mended.get(), info.colorimetry);
  return mended;
}

}  // namespace sluice::gst
