#include <gst/rtp/gstrtpbuffer.h>

#include <atomic>
#include <utility>

#include "core/base/error.hpp"
#include "elements/base/probe.hpp"
#include "elements/source/live/demuxer.hpp"
#include "elements/source/live/receivers.hpp"
#include "elements/source/live/ts_loss.hpp"
#include "elements/source/signal.hpp"

namespace sluice::gst {
namespace {

/// A transport stream is called video, and may hold sound.
bool is_container(const GstStructure* stream) {
  return g_strcmp0(gst_structure_get_string(stream, "encoding-name"), "MP2T") == 0;
}

std::optional<Media> media_of(const GstStructure* stream) {
  for (const Media media : kAllMedia) {
    if (g_strcmp0(gst_structure_get_string(stream, "media"), name_of(media)) == 0) return media;
  }
  return std::nullopt;
}

BufferPtr payload_of(GstBuffer* packet) {
  GstRTPBuffer rtp = GST_RTP_BUFFER_INIT;
  if (gst_rtp_buffer_map(packet, GST_MAP_READ, &rtp) == FALSE) return BufferPtr(gst_buffer_new());
  BufferPtr payload(gst_rtp_buffer_get_payload_buffer(&rtp));
  gst_rtp_buffer_unmap(&rtp);
  return payload;
}

/// Follows one stream's RTP packets as they leave the jitter buffer, in order.
class RtpStream {
 public:
  /// Gives the packet the camera's own time. The jitter buffer's follows the arrival of packets, which
  /// B-frames and stalls of the network upset.
  void stamp(GstBuffer* buffer) {
    GstRTPBuffer rtp = GST_RTP_BUFFER_INIT;
    if (gst_rtp_buffer_map(buffer, GST_MAP_READ, &rtp) == FALSE) return;
    const Header header{gst_rtp_buffer_get_seq(&rtp), gst_rtp_buffer_get_timestamp(&rtp)};
    gst_rtp_buffer_unmap(&rtp);
    if (last_) ticks_ += static_cast<int32_t>(header.ticks - last_->ticks);
    buffer->pts = time();
    buffer->dts = GST_CLOCK_TIME_NONE;
    if (last_ && header.number != static_cast<uint16_t>(last_->number + 1)) {
      lost_ = true;
      cut_ = time();
    }
    last_ = header;
  }

  /// Marks a picture that was put together from those packets. The one before a loss may lack its end, and
  /// the one after it its start; both have come out by the time that a later one begins.
  void mark(Packet& packet) {
    packet.after_loss = std::exchange(lost_, false);
    packet.damaged = packet.after_loss || time() == cut_;
  }

  void set_clock_rate(int rate) { rate_ = rate; }

 private:
  struct Header {
    uint16_t number;
    uint32_t ticks;
  };

  [[nodiscard]] GstClockTime time() const {
    constexpr Nanoseconds kSecond = GST_SECOND;
    constexpr Nanoseconds kOrigin = 1'000'000 * kSecond;  // room for a clock that is set back
    const Nanoseconds elapsed = ticks_ / rate_ * kSecond + ticks_ % rate_ * kSecond / rate_;
    return std::max<Nanoseconds>(kOrigin + elapsed, 0);
  }

  int rate_ = 90'000;
  int64_t ticks_ = 0;
  std::optional<Header> last_;
  bool lost_ = false;
  GstClockTime cut_ = GST_CLOCK_TIME_NONE;  ///< of the first RTP packet after the last loss
};

/// A depayloader would cut its segment to the range and the clock base that the camera announced.
void open_segment(GstPadProbeInfo* info) {
  GstEvent* event = probed_event(info);
  if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) {
    replace_probed(info, segment_event(GST_FORMAT_TIME).release());
  } else if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) {
    const CapsPtr caps(gst_caps_copy(caps_in(event)));
    gst_structure_remove_fields(gst_caps_get_structure(caps.get(), 0), "npt-start", "npt-stop", "clock-base",
                                nullptr);
    replace_probed(info, gst_event_new_caps(caps.get()));
  }
}

class RtspReceiver : public Receiver {
 public:
  RtspReceiver(const Access& access, const SourceSettings& settings, bool udp, const Listener& listener)
      : listener_(listener),
        scheme_(access.address.scheme),
        udp_(udp || scheme_.ends_with('u')),
        demuxer_(listener, {.explain = [this](GstMessage* error) { return explain(error); },
                            .inspect = [this](Media media, Packet& packet) { inspect(media, packet); }}) {
    GstElement* source = add_element(demuxer_.pipeline(), "rtspsrc");
    g_object_set(source, "location", access.address.uri.c_str(), "latency", settings.latency, nullptr);
    access.configure(source);
    if (udp) gst_util_set_object_arg(G_OBJECT(source), "protocols", "udp+udp-mcast");
    // A redirection lists the streams anew.
    connect_signal(source, "on-sdp", [this](gpointer /*sdp*/) { chosen_.video = chosen_.audio = false; });
    connect_signal(source, "select-stream", [this](guint /*number*/, GstCaps* caps) {
      return gboolean{choose(gst_caps_get_structure(caps, 0))};
    });
    connect_signal(source, "pad-added", [this](GstPad* pad) { take(pad); });
    // Over TCP no packet can overtake another, so the first need not wait for an earlier one.
    connect_signal(source, "deep-element-added", [this](GstBin* /*parent*/, GstElement* element) {
      if (!udp_ && factory_name(element) == "rtpjitterbuffer")
        g_object_set(element, "faststart-min-packets", 1U, nullptr);
    });
    demuxer_.start();
  }

 private:
  /// Only the first stream of each kind that is wanted is asked for.
  bool choose(const GstStructure* stream) {
    offered_ = true;
    bool chosen = false;
    for (const Media media : kAllMedia) {
      if (!listener_.wanted[media] || (!is_container(stream) && media_of(stream) != media)) continue;
      chosen = !chosen_[media].exchange(true) || chosen;
      if (!is_container(stream)) listener_.offered(media);
    }
    return chosen;
  }

  void report_missing() const {
    for (const Media media : kAllMedia) {
      if (listener_.wanted[media] && !chosen_[media]) listener_.missing(media);
    }
  }

  void take(GstPad* pad) {
    report_missing();
    const CapsPtr caps(gst_pad_get_current_caps(pad));
    require(caps != nullptr, "A stream has no description.");
    const GstStructure* fields = gst_caps_get_structure(caps.get(), 0);
    const Media media = media_of(fields).value_or(Media::video);
    // A camera that restarts its encoder gives the stream a new source, and rtspsrc then a new pad.
    require(!taken_[media].exchange(true), "It began its {} anew.", name_of(media));
    RtpStream& stream = streams_[media];
    if (int rate = 0; gst_structure_get_int(fields, "clock-rate", &rate) != FALSE && rate > 0)
      stream.set_clock_rate(rate);
    const bool container = is_container(fields);
    add_pad_probe(pad, GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                  [this, &stream, media, container](GstPad* /*pad*/, GstPadProbeInfo* info) {
                    if (probed_event(info) != nullptr) {
                      open_segment(info);
                    } else {
                      stream.stamp(writable_buffer(info));
                      if (container) loss_.see(payload_of(GST_PAD_PROBE_INFO_BUFFER(info)).get());
                      listener_.heard(container ? std::nullopt : std::optional(media));
                    }
                    return GST_PAD_PROBE_OK;
                  });
    demuxer_.take_pad(pad, container);
  }

  void inspect(Media media, Packet& packet) {
    if (media != Media::video) return;
    streams_.video.mark(packet);
    loss_.mark(packet);
  }

  Failure explain(GstMessage* message) const {
    const std::string text = text_of_error(message);
    if (text.find("(401)") != std::string::npos || text.find("(403)") != std::string::npos)
      return {text, Failure::Kind::login_refused};
    if (text.find("Failed to connect. (Generic error)") != std::string::npos)
      return {"It cannot be reached. Check its host and port, and that RTSP is turned on."};
    // No stream was set up: either none was chosen, or this is how rtspsrc tells of 461 Unsupported
    // Transport.
    g_autoptr(GError) error = nullptr;
    gst_message_parse_error(message, &error, nullptr);
    const bool refused = g_error_matches(error, GST_STREAM_ERROR, GST_STREAM_ERROR_CODEC_NOT_FOUND) != FALSE;
    if (!refused || !offered_ || taken_.video || taken_.audio) return {text};
    report_missing();
    const char* advice = "It does not send over TCP. rtspu:// asks for UDP.";
    if (scheme_ == "rtsp") advice = "It sends neither over TCP nor over UDP; it may have too many viewers.";
    if (scheme_.ends_with('u'))
      advice = "It does not send over UDP. Without the u, the address asks for TCP.";
    if (scheme_ == "rtsps") advice = "It does not send inside TLS. rtspsu:// asks for UDP, outside TLS.";
    return {fmt::format("Unsupported Transport (461). {}", advice), Failure::Kind::transport_refused};
  }

  Listener listener_;
  std::string scheme_;
  bool udp_;
  std::atomic<bool> offered_ = false;  ///< the camera has listed its streams
  ByMedia<std::atomic<bool>> chosen_;
  ByMedia<std::atomic<bool>> taken_;
  ByMedia<RtpStream> streams_;
  TransportStreamLoss loss_;
  Demuxer demuxer_;
};

}  // namespace

std::unique_ptr<Receiver> receive_rtsp(const Access& access, const SourceSettings& settings, bool udp,
                                       const Listener& listener) {
  return std::make_unique<RtspReceiver>(access, settings, udp, listener);
}

}  // namespace sluice::gst
