#include "elements/base/memory_kinds.hpp"

#include <gst/video/video.h>

#include <algorithm>
#include <array>

#include "elements/base/pads.hpp"
#include "elements/base/probe.hpp"

namespace sluice::gst {
namespace {

constexpr std::array kDeviceFeatures{kCudaFeature, "memory:VAMemory", "memory:DMABuf", "memory:GLMemory"};

/// These take any memory, and either pass it on unread or have it negotiated away when they have work to do.
constexpr std::array<std::string_view, 17> kHarmless{
    "capsfilter",        "clocksync",       "concat",    "fakesink", "funnel", "identity", "input-selector",
    "multiqueue",        "output-selector", "queue",     "queue2",   "tee",    "valve",    "videoconvert",
    "videoconvertscale", "videorate",       "videoscale"};

GQuark reads_no_pixels() { return g_quark_from_static_string("sluice-reads-no-pixels"); }

bool is_of_device(const GstCapsFeatures* features) {
  return std::ranges::any_of(kDeviceFeatures, [&](const char* name) {
    return gst_caps_features_is_any(features) == FALSE && gst_caps_features_contains(features, name) != FALSE;
  });
}

CapsPtr part_of(const GstCaps* caps, bool of_device) {
  CapsPtr part(gst_caps_new_empty());
  for (guint index = 0; index < gst_caps_get_size(caps); ++index) {
    if (is_of_device(gst_caps_get_features(caps, index)) == of_device)
      gst_caps_append(part.get(), gst_caps_copy_nth(caps, index));
  }
  return part;
}

bool takes_any_memory(const CapsPtr& caps) {
  bool any = gst_caps_is_any(caps.get()) != FALSE;
  for (guint index = 0; index < gst_caps_get_size(caps.get()); ++index)
    any = any || gst_caps_features_is_any(gst_caps_get_features(caps.get(), index)) != FALSE;
  return any;
}

/// `steps` bounds the walk, since a pipeline may have a loop.
bool may_misread(GstPad* pad, int& steps) {
  const PadPtr peer(gst_pad_get_peer(pad));
  if (!peer || --steps < 0) return false;
  const ObjectPtr<GstElement> element(gst_pad_get_parent_element(peer.get()));
  const std::vector<PadPtr> further = internal_links(peer.get());
  if (element && !GST_IS_BIN(element.get()) && !factory_name(element.get()).starts_with("sluice") &&
      std::ranges::count(kHarmless, factory_name(element.get())) == 0) {
    if (g_object_get_qdata(G_OBJECT(element.get()), reads_no_pixels()) != nullptr) return false;
    // An application may have told its appsink what it takes.
    return takes_any_memory(CapsPtr(further.empty() ? gst_pad_query_caps(peer.get(), nullptr)
                                                    : gst_pad_get_pad_template_caps(peer.get())));
  }
  return std::ranges::any_of(further, [&](const PadPtr& next) { return may_misread(next.get(), steps); });
}

}  // namespace

CapsPtr raw_video_caps() {
  CapsPtr caps(gst_caps_from_string(GST_VIDEO_CAPS_MAKE("{ I420, NV12 }")));
  gst_caps_append(caps.get(), gst_video_make_raw_caps(nullptr, 0));
  for (const char* feature : kDeviceFeatures)
    gst_caps_append(caps.get(), gst_video_make_raw_caps_with_features(
                                    nullptr, 0, gst_caps_features_from_string(feature)));
  return caps;
}

CapsPtr part_in_system_memory(const GstCaps* caps) { return part_of(caps, false); }

CapsPtr part_in_device_memory(const GstCaps* caps) { return part_of(caps, true); }

CapsPtr as_system_memory(const GstCaps* caps) {
  CapsPtr copy(gst_caps_copy(caps));
  if (!is_of_device(gst_caps_get_features(caps, 0))) return copy;
  gst_caps_set_features_simple(copy.get(), nullptr);
  gst_structure_remove_field(gst_caps_get_structure(copy.get(), 0), "texture-target");
  return copy;
}

bool may_misread_device_memory(GstPad* pad) {
  int steps = 1000;
  return may_misread(pad, steps);
}

void declare_reads_no_pixels(GstElement* sink) {
  g_object_set_qdata(G_OBJECT(sink), reads_no_pixels(), sink);
}

}  // namespace sluice::gst
