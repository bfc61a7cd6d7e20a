#include "elements/source/live/muxers.hpp"

#include <algorithm>
#include <array>

#include "elements/base/pads.hpp"
#include "elements/source/plumbing.hpp"

namespace sluice::gst {
namespace {

constexpr const char* kWaitEvent = "sluice-muxer-wait";
/// These repeat their headers, or have none.
constexpr std::array<std::string_view, 5> kStreamMuxers{"mpegtsmux", "atscmux", "mpegpsmux", "multipartmux",
                                                        "rtpmux"};

void find_routes(GstPad* source, GstPad* last_raw, std::vector<MuxerRoute>& routes) {
  const PadPtr peer(gst_pad_get_peer(source));
  if (!peer) return;
  const ObjectPtr<GstElement> element(gst_pad_get_parent_element(peer.get()));
  if (element && !GST_IS_BIN(element.get())) {
    if (media_type(CapsPtr(gst_pad_get_current_caps(peer.get())).get()).ends_with("/x-raw"))
      last_raw = peer.get();
    std::vector<PadPtr> inputs = items_of<GstPad>(gst_element_iterate_sink_pads(element.get()));
    if (is_of_type(element.get(), GST_ELEMENT_FACTORY_TYPE_MUXER)) {
      std::erase_if(inputs, [&](const PadPtr& input) {
        return input == peer || gst_pad_has_current_caps(input.get()) == FALSE;
      });
      routes.push_back({PadPtr(last_raw != nullptr ? GST_PAD(gst_object_ref(last_raw)) : nullptr),
                        std::move(inputs),
                        std::ranges::count(kStreamMuxers, factory_name(element.get())) == 0});
      return;
    }
    if (inputs.size() > 1) return;
  }
  for (const PadPtr& next : internal_links(peer.get())) find_routes(next.get(), last_raw, routes);
}

}  // namespace

std::vector<MuxerRoute> muxer_routes(GstPad* source) {
  std::vector<MuxerRoute> routes;
  find_routes(source, nullptr, routes);
  return routes;
}

bool feeds_only_muxers(GstPad* source) {
  const PadPtr peer(gst_pad_get_peer(source));
  if (!peer) return false;
  const ObjectPtr<GstElement> element(gst_pad_get_parent_element(peer.get()));
  if (element && is_of_type(element.get(), GST_ELEMENT_FACTORY_TYPE_MUXER)) return true;
  const std::vector<PadPtr> branches = internal_links(peer.get());
  return !branches.empty() &&
         std::ranges::all_of(branches, [](const PadPtr& next) { return feeds_only_muxers(next.get()); });
}

void announce_muxer_wait(const MuxerRoute& route, Nanoseconds wait) {
  for (const PadPtr& input : route.others) {
    gst_pad_push_event(input.get(), gst_event_new_custom(
                                        GST_EVENT_CUSTOM_UPSTREAM,
                                        gst_structure_new(kWaitEvent, "wait", G_TYPE_INT64, wait, nullptr)));
  }
}

std::optional<Nanoseconds> muxer_wait_in(GstEvent* event) {
  if (gst_event_has_name(event, kWaitEvent) == FALSE) return std::nullopt;
  Nanoseconds wait = 0;
  gst_structure_get_int64(gst_event_get_structure(event), "wait", &wait);
  return wait;
}

}  // namespace sluice::gst
