#include "core/base/error.hpp"
#include "elements/base/probe.hpp"
#include "elements/source/live/demuxer.hpp"
#include "elements/source/live/receivers.hpp"
#include "elements/source/live/ts_loss.hpp"
#include "elements/source/signal.hpp"

namespace sluice::gst {
namespace {

/// Raw frames come first: they need no decoder. A large or fast mode is often to be had only compressed.
CapsPtr caps_of_mode(const SourceSettings& settings) {
  CapsPtr caps(gst_caps_from_string("video/x-raw; image/jpeg; video/x-h264; video/x-h265"));
  if (settings.width > 0) gst_caps_set_simple(caps.get(), "width", G_TYPE_INT, settings.width, nullptr);
  if (settings.height > 0) gst_caps_set_simple(caps.get(), "height", G_TYPE_INT, settings.height, nullptr);
  if (settings.rate_numerator > 0) {
    gst_caps_set_simple(caps.get(), "framerate", GST_TYPE_FRACTION, settings.rate_numerator,
                        settings.rate_denominator, nullptr);
  }
  return caps;
}

Failure explain_mode(GstMessage* message) {
  std::string error = text_of_error(message);
  if (error.find("not-negotiated") == std::string::npos) return {std::move(error)};
  return {
      "It has no mode of that width, height and framerate. `gst-device-monitor-1.0 Video` lists its modes."};
}

class OtherReceiver : public Receiver {
 public:
  OtherReceiver(const Access& access, const SourceSettings& settings, Listener listener)
      : heard_(listener.heard),
        mode_(settings.has_mode() || access.address.scheme == "v4l2" ? caps_of_mode(settings) : nullptr),
        demuxer_(std::move(listener), {.explain = settings.has_mode() ? explain_mode : nullptr,
                                       .inspect = [this](Media media, Packet& packet) {
                                         if (media == Media::video) loss_.mark(packet);
                                       }}) {
    GstElement* source = gst_element_make_from_uri(GST_URI_SRC, access.address.uri.c_str(), nullptr, nullptr);
    require(source != nullptr, "No installed GStreamer element takes this address.");
    gst_bin_add(GST_BIN(demuxer_.pipeline()), source);
    access.configure(source);
    if (source->numsrcpads > 0) {
      take(static_cast<GstPad*>(source->srcpads->data), true);
    } else {
      connect_signal(source, "pad-added", [this](GstPad* pad) { take(pad, false); });
    }
    demuxer_.start();
  }

 private:
  void take(GstPad* pad, bool only) {
    add_pad_probe(pad, GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_BUFFER_LIST,
                  [this](GstPad* /*pad*/, GstPadProbeInfo* info) {
                    heard_(std::nullopt);
                    if (GST_IS_BUFFER(info->data)) loss_.see(GST_PAD_PROBE_INFO_BUFFER(info));
                    return GST_PAD_PROBE_OK;
                  });
    if (!mode_) {
      demuxer_.take_pad(pad, only);
      return;
    }
    GstElement* filter = add_element(demuxer_.pipeline(), "capsfilter");
    g_object_set(filter, "caps", mode_.get(), nullptr);
    gst_pad_link_full(pad, static_cast<GstPad*>(filter->sinkpads->data), GST_PAD_LINK_CHECK_HIERARCHY);
    demuxer_.take_output(filter, only);
    gst_element_sync_state_with_parent(filter);
  }

  std::function<void(std::optional<Media>)> heard_;
  CapsPtr mode_;
  TransportStreamLoss loss_;
  Demuxer demuxer_;
};

/// uridecodebin can seek in a file and follow a playlist. It is stopped short of the decoders.
class RecordingReceiver : public Receiver {
 public:
  RecordingReceiver(const Access& access, Listener listener)
      : demuxer_(std::move(listener), {.max_lead = 0}) {
    GstElement* bin = access.add_decodebin(demuxer_.pipeline());
    skip_decoders(bin, 0);
    demuxer_.take_output(bin);
    demuxer_.start();
  }

 private:
  Demuxer demuxer_;
};

}  // namespace

std::unique_ptr<Receiver> receive_other(const Access& access, const SourceSettings& settings,
                                        Listener listener) {
  return std::make_unique<OtherReceiver>(access, settings, std::move(listener));
}

std::unique_ptr<Receiver> receive_recording(const Access& access, Listener listener) {
  return std::make_unique<RecordingReceiver>(access, std::move(listener));
}

}  // namespace sluice::gst
