#include "elements/source/file/program_stream.hpp"

#include <utility>

#include "elements/base/probe.hpp"
#include "elements/source/file/containers.hpp"
#include "elements/source/plumbing.hpp"
#include "elements/source/signal.hpp"

namespace sluice::gst {
namespace {

/// What the probes of one demuxer share. They all run on its streaming thread.
struct Shared {
  CapsPtr video;                             ///< by the look of the data, if that is H.264 or H.265
  GstClockTime first = GST_CLOCK_TIME_NONE;  ///< the earliest time at which a stream has started
};

/// Where the data of a PES packet starts.
size_t payload_offset(std::string_view packet) {
  if (big_endian(packet, 6, 1) >> 6 == 2) return 9 + big_endian(packet, 8, 1);
  size_t at = 6;  // MPEG-1: stuffing, a buffer size, and none, one or two times
  while (big_endian(packet, at, 1) == 0xFF) ++at;
  if (big_endian(packet, at, 1) >> 6 == 1) at += 2;
  const uint64_t times = big_endian(packet, at, 1) >> 4;
  return at + (times == 3 ? 10 : times == 2 ? 5 : 1);
}

CapsPtr caps_of_video(std::string_view bytes) {
  std::string video;
  for (size_t at = program_stream_start(bytes).value_or(bytes.size()); at < bytes.size();) {
    const size_t length = program_stream_unit(bytes, at).value_or(1);
    const std::string_view packet = bytes.substr(at, length);
    if (big_endian(packet, 3, 1) >> 4 == 0xE)
      video += packet.substr(std::min(payload_offset(packet), packet.size()));
    at += length;
  }
  const std::string name(media_type(type_of(video).get()));
  if (name != "video/x-h264" && name != "video/x-h265") return nullptr;
  return CapsPtr(gst_caps_new_simple(name.c_str(), "stream-format", G_TYPE_STRING, "byte-stream", nullptr));
}

/// Recordings that were joined have end codes between them. At each, the demuxer stops until it is given more
/// data, and at the end of the file it forgets what it still holds.
void erase_end_codes(std::string_view bytes, GstPadProbeInfo* info) {
  using namespace std::string_view_literals;
  constexpr auto kEndCode = "\0\0\1\xB9"sv;
  constexpr size_t kLongestHeader = 1024;  // of a maker's, before the next recording
  for (size_t at = bytes.find(kEndCode); at != std::string_view::npos; at = bytes.find(kEndCode, at + 1)) {
    if (!program_stream_start(bytes.substr(at, kLongestHeader))) continue;
    gst_buffer_memset(writable_buffer(info), at, 0, kEndCode.size());
  }
}

/// The demuxer takes the first time that it finds straight after a pack header for the start, and so misses
/// those after a stream map. The decoder would drop all frames before that.
GstPadProbeReturn start_at_first_packet(GstPad* pad, GstBuffer* packet, Shared& shared) {
  if (!GST_BUFFER_PTS_IS_VALID(packet)) return GST_PAD_PROBE_OK;
  shared.first = std::min(shared.first, packet->pts);
  const EventPtr event(gst_pad_get_sticky_event(pad, GST_EVENT_SEGMENT, 0));
  GstSegment segment{};
  if (event) gst_event_copy_segment(event.get(), &segment);
  if (shared.first < segment.start) {
    segment.time -= std::min(segment.time, segment.start - shared.first);
    segment.start = segment.position = shared.first;
    gst_pad_push_event(pad, gst_event_new_segment(&segment));
  }
  return GST_PAD_PROBE_REMOVE;
}

void on_pad(GstPad* pad, const std::shared_ptr<Shared>& shared) {
  // Without a stream map, the demuxer calls all video MPEG-2.
  const CapsPtr caps(gst_pad_get_current_caps(pad));
  if (shared->video && media_type(caps.get()) == "video/mpeg")
    gst_pad_push_event(pad, gst_event_new_caps(shared->video.get()));
  add_pad_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, [shared](GstPad* probed, GstPadProbeInfo* info) {
    return start_at_first_packet(probed, GST_PAD_PROBE_INFO_BUFFER(info), *shared);
  });
}

}  // namespace

void mend_program_stream(GstElement* demuxer) {
  const auto shared = std::make_shared<Shared>();
  const PadPtr sink(gst_element_get_static_pad(demuxer, "sink"));
  add_pad_probe(sink.get(), GST_PAD_PROBE_TYPE_BUFFER,
                [shared, first = true](GstPad* /*pad*/, GstPadProbeInfo* info) mutable {
                  const std::string bytes = bytes_in(GST_PAD_PROBE_INFO_BUFFER(info));
                  if (std::exchange(first, false)) shared->video = caps_of_video(bytes);
                  erase_end_codes(bytes, info);
                  return GST_PAD_PROBE_OK;
                });
  connect_signal(demuxer, "pad-added", [shared](GstPad* pad) { on_pad(pad, shared); });
}

}  // namespace sluice::gst
