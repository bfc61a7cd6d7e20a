#include "elements/base/geometry_watch.hpp"

#include <fmt/core.h>

#include <atomic>
#include <map>
#include <utility>

#include "core/media/video/reframing.hpp"
#include "elements/base/pads.hpp"
#include "elements/base/probe.hpp"
#include "elements/base/stock_video.hpp"
#include "elements/base/video.hpp"
#include "elements/meta/regions.hpp"
#include "elements/meta/results_meta.hpp"

namespace sluice::gst {
namespace {

/// What an element does to the places of things in a picture.
enum class Kind : uint8_t { nothing, scale, crop, box, flip, unknown };

Kind kind_of(GstElement* element) {
  const std::string_view name = factory_name(element);
  if (name == "videoscale" || name == "videoconvert" || name == "videoconvertscale") return Kind::scale;
  if (name == "videocrop") return Kind::crop;
  if (name == "videobox") return Kind::box;
  if (name == "videoflip") return Kind::flip;
  if (GST_IS_BIN(element) || name.starts_with("sluice") || name == "videorate") return Kind::nothing;
  const bool is_core =
      !name.empty() &&
      g_strcmp0(gst_plugin_feature_get_plugin_name(GST_PLUGIN_FEATURE(gst_element_get_factory(element))),
                "coreelements") == 0;
  return is_core ? Kind::nothing : Kind::unknown;
}

/// An integer, boolean or enumerated property; 0 if the element has none of that name and such a type.
int setting(GstElement* element, const char* name) {
  const GParamSpec* spec = g_object_class_find_property(G_OBJECT_GET_CLASS(element), name);
  int value = 0;
  if (spec != nullptr &&
      (G_IS_PARAM_SPEC_INT(spec) || G_IS_PARAM_SPEC_BOOLEAN(spec) || G_IS_PARAM_SPEC_ENUM(spec)))
    g_object_get(element, name, &value, nullptr);
  return value;
}

/// What the pad's sticky events say. Empty unless it carries raw video.
std::optional<VideoStream> video_on(GstPad* pad) {
  const CapsPtr caps(gst_pad_get_current_caps(pad));
  if (!caps || gst_structure_has_name(gst_caps_get_structure(caps.get(), 0), "video/x-raw") == FALSE)
    return std::nullopt;
  VideoStream video;
  video.observe(EventPtr(gst_event_new_caps(caps.get())).get());
  return video;
}

/// The last orientation tag to have come to the pad.
GstVideoOrientationMethod tagged_direction(GstPad* pad) {
  GstVideoOrientationMethod method = GST_VIDEO_ORIENTATION_IDENTITY;
  for (const EventPtr& event : sticky_events(pad, GST_EVENT_TAG))
    method = orientation_in(event.get()).value_or(method);
  return method;
}

/// Where a scaler with `add-borders` puts the picture: in the middle, as large as its shape allows.
Rect between_borders(const GstVideoInfo& in, const GstVideoInfo& out) {
  const auto wide = static_cast<guint64>(in.width) * in.par_n * out.par_d;
  const auto high = static_cast<guint64>(in.height) * in.par_d * out.par_n;
  const auto width =
      static_cast<int>(std::min<guint64>(gst_util_uint64_scale(out.height, wide, high), out.width));
  const auto height =
      static_cast<int>(std::min<guint64>(gst_util_uint64_scale(out.width, high, wide), out.height));
  return {(out.width - width) / 2, (out.height - height) / 2, width, height};
}

/// What `videocrop` takes from the start of an axis that it makes `lost` pixels shorter. -1 is automatic.
int cropped(int start, int end, int lost) { return start >= 0 ? start : end >= 0 ? lost - end : lost / 2; }

/// One way through an element, from a sink pad to a source pad.
class Passage {
 public:
  Passage(GstElement* element, Kind kind) : element_(element), kind_(kind) {}

  /// An element of a known kind pushes each buffer before it takes the next, on the same thread.
  void enter(GstPad* sink, GstBuffer* buffer) {
    const FrameResults* results = find_results(buffer);
    if (kind_ == Kind::unknown) {
      if (results != nullptr) last_results_ = results;
      return;
    }
    metas_.reset(results != nullptr ? gst_buffer_copy_region(buffer, GST_BUFFER_COPY_META, 0, -1) : nullptr);
    direction_ = static_cast<GstVideoOrientationMethod>(setting(element_, "video-direction"));
    if (direction_ == GST_VIDEO_ORIENTATION_AUTO) direction_ = tagged_direction(sink);
  }

  void leave(GstPad* sink, GstPad* source, GstPadProbeInfo* info) {
    if (kind_ == Kind::unknown) return check(sink, source, info);
    const BufferPtr before = std::move(metas_);
    const std::optional<Reframing> change = before ? reframing(sink, source) : std::nullopt;
    if (!change) return;
    GstBuffer* buffer = make_writable(info);
    replace_regions(buffer, before.get(), [&](const Box& box) { return change->of(box); });
    FrameResults results = *find_results(before.get());
    change->apply(results);
    set_moved_results(buffer, std::move(results));
  }

 private:
  static GstBuffer* make_writable(GstPadProbeInfo* info) {
    info->data = gst_buffer_make_writable(GST_PAD_PROBE_INFO_BUFFER(info));
    return GST_PAD_PROBE_INFO_BUFFER(info);
  }

  /// Empty if the meta has looked after itself.
  std::optional<Reframing> reframing(GstPad* sink, GstPad* source) const {
    const std::optional<VideoStream> input = video_on(sink);
    const std::optional<VideoStream> output = video_on(source);
    if (!input || !output) return std::nullopt;
    const GstVideoInfo& in = input->info();
    const GstVideoInfo& out = output->info();
    const Rect from{0, 0, in.width, in.height};
    const Rect to{0, 0, out.width, out.height};
    const auto side = [&](const char* name) { return setting(element_, name); };
    Rect place = to;
    if (kind_ == Kind::scale) {
      if (side("add-borders") != 0) place = between_borders(in, out);
      if (place == to) return std::nullopt;
    } else if (kind_ == Kind::crop) {
      place = {-cropped(side("left"), side("right"), in.width - out.width),
               -cropped(side("top"), side("bottom"), in.height - out.height), in.width, in.height};
    } else if (kind_ == Kind::box) {
      place = {-side("left"), -side("top"), in.width, in.height};
    }
    return Reframing{from, to, box_of(place), orientation_of(direction_)};
  }

  /// Whether results that came through an element of no known kind can still be in their places.
  bool are_in_place(const FrameResults* results, GstPad* sink, GstPad* source) const {
    const std::optional<VideoStream> input = video_on(sink);
    const std::optional<VideoStream> output = video_on(source);
    if (!input || !output) return true;
    const GstVideoInfo& in = input->info();
    const GstVideoInfo& out = output->info();
    const bool is_rescaled = results != last_results_;
    if (!is_rescaled && (in.width != out.width || in.height != out.height)) return false;
    return setting(element_, "video-direction") == 0 &&
           (setting(element_, "add-borders") == 0 ||
            between_borders(in, out) == Rect{0, 0, out.width, out.height});
  }

  void check(GstPad* sink, GstPad* source, GstPadProbeInfo* info) {
    const FrameResults* results = find_results(GST_PAD_PROBE_INFO_BUFFER(info));
    if (last_results_ == nullptr || (results != nullptr && are_in_place(results, sink, source))) return;
    const std::string name = take_string(gst_element_get_name(element_));
    if (!warned_.exchange(true)) {
      post_warning(element_,
                   fmt::format("Results cannot follow frames through {} ({}), so what comes after it has "
                               "none, and blur hides the whole frame. Put it before the inference elements, "
                               "or after the last one that reads their results.",
                               name, factory_name(element_)));
    }
    GstBuffer* buffer = make_writable(info);
    replace_regions(buffer, buffer, [](const Box& /*box*/) { return std::nullopt; });
    FrameResults none;
    none.add_stage({.name = name, .ran = false});
    set_moved_results(buffer, std::move(none));
  }

  GstElement* element_;  ///< which owns the pads whose probes own this
  Kind kind_;
  BufferPtr metas_;  ///< of the buffer that is inside
  GstVideoOrientationMethod direction_ = GST_VIDEO_ORIENTATION_IDENTITY;
  std::atomic<const FrameResults*> last_results_ = nullptr;  ///< only ever compared
  std::atomic<bool> warned_ = false;
};

void watch(GstElement* element, Kind kind, GstPad* sink, GstPad* source) {
  const GQuark watched = g_quark_from_static_string("sluice-geometry-watched");
  if (g_object_replace_qdata(G_OBJECT(source), watched, nullptr, element, nullptr, nullptr) == FALSE) return;
  const auto passage = std::make_shared<Passage>(element, kind);
  const std::shared_ptr<GstPad> entrance(GST_PAD(gst_object_ref(sink)), gst_object_unref);
  add_pad_probe(sink, GST_PAD_PROBE_TYPE_BUFFER, [passage](GstPad* pad, GstPadProbeInfo* info) {
    passage->enter(pad, GST_PAD_PROBE_INFO_BUFFER(info));
    return GST_PAD_PROBE_OK;
  });
  add_pad_probe(source, GST_PAD_PROBE_TYPE_BUFFER, [passage, entrance](GstPad* pad, GstPadProbeInfo* info) {
    passage->leave(entrance.get(), pad, info);
    return GST_PAD_PROBE_OK;
  });
}

/// Gives whether something downstream is known to read results. `seen` has that answer for the pads so far.
bool follow(GstPad* source, std::map<GstPad*, bool>& seen) {
  const auto [entry, is_new] = seen.emplace(source, false);
  const PadPtr sink(is_new ? gst_pad_get_peer(source) : nullptr);
  if (!sink) return entry->second;
  // The inner side of a ghost pad has no element.
  const ObjectPtr<GstElement> element(gst_pad_get_parent_element(sink.get()));
  const Kind kind = element ? kind_of(element.get()) : Kind::nothing;
  const std::string_view factory = element ? factory_name(element.get()) : "";
  bool is_read = factory.starts_with("sluice");
  for (const PadPtr& exit : internal_links(sink.get())) {
    const bool is_read_later = follow(exit.get(), seen);
    if (kind == Kind::unknown ? is_read_later : kind != Kind::nothing)
      watch(element.get(), kind, sink.get(), exit.get());
    is_read = is_read || is_read_later;
  }
  return entry->second = is_read;
}

}  // namespace

void follow_geometry(GstPad* source) {
  std::map<GstPad*, bool> seen;
  follow(source, seen);
}

}  // namespace sluice::gst
