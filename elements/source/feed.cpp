#include "elements/source/feed.hpp"

#include <gst/audio/audio.h>

#include "core/base/error.hpp"
#include "elements/base/element.hpp"
#include "elements/base/memory_kinds.hpp"
#include "elements/base/stock_video.hpp"
#include "elements/base/stream_name.hpp"
#include "elements/source/plumbing.hpp"

namespace sluice::gst {
namespace {

/// A decoder's caps, with what converters need in order to read them.
CapsPtr completed(GstCaps* caps) {
  GstAudioInfo sound;
  if (media_type(caps) != "audio/x-raw" || gst_audio_info_from_caps(&sound, caps) == FALSE)
    return with_colour_matrix(caps);
  CapsPtr placed(gst_caps_copy(caps));
  if (GST_AUDIO_INFO_IS_UNPOSITIONED(&sound))
    gst_caps_set_simple(placed.get(), "channel-mask", GST_TYPE_BITMASK,
                        gst_audio_channel_get_fallback_mask(sound.channels), nullptr);
  return placed;
}

}  // namespace

Feed::Feed(GstBaseSrc* source, const SourceSettings& settings, SourceCounts& counts)
    : source_(source),
      settings_(settings),
      counts_(&counts),
      access_(with_cause(Cause::bad_setting, [&] { return Access(settings); })),
      hardware_(source, settings.stream.empty() ? access_.address.shown : settings.stream) {
  const Address& address = access_.address;
  const bool device = settings.live && address.scheme != "file" && !address.is_rtsp() && !address.is_http();
  require(device || !settings.has_mode(), Cause::bad_setting,
          "width, height and framerate choose the mode of a live device such as /dev/video0. To get fewer "
          "frames from {}, set max-rate",
          address.shown);
}

CapsPtr Feed::accepted_caps() const {
  const CapsPtr own(gst_pad_get_pad_template_caps(source_->srcpad));
  return CapsPtr(gst_pad_peer_query_caps(source_->srcpad, own.get()));
}

bool Feed::wants_audio() const {
  const CapsPtr accepted = accepted_caps();
  return !gst_caps_is_empty(accepted.get()) &&
         !gst_caps_can_intersect(accepted.get(), raw_video_caps().get());
}

bool Feed::set_caps(GstCaps* caps) {
  if (caps_ && gst_caps_is_equal(caps, caps_.get()) != FALSE) return true;
  const bool first = !caps_;
  caps_.reset(gst_caps_ref(caps));
  if (gst_base_src_set_caps(source_, completed(caps).get()) == FALSE) return false;
  if (!first) return true;
  push_event(segment_event(GST_FORMAT_TIME));
  if (!settings_.stream.empty()) push_event(stream_name_event(settings_.stream));
  return true;
}

void Feed::push_event(EventPtr event) const { gst_pad_push_event(source_->srcpad, event.release()); }

void Feed::report(const char* state, const std::string& text, std::optional<Cause> trouble) const {
  const std::string& name = settings_.stream.empty() ? access_.address.shown : settings_.stream;
  const std::string whole = fmt::format("{} is {}. {}", name, state, text);
  GstStructure* details = gst_structure_new("details", "state", G_TYPE_STRING, state, nullptr);
  trouble ? post_warning(GST_ELEMENT(source_), whole, *trouble, details)
          : post_info(GST_ELEMENT(source_), whole, details);
}

bool Feed::announce_packet(GstBuffer* packet, GstCaps* caps, const PacketOrigin& origin) const {
  gboolean shed = FALSE;
  g_signal_emit_by_name(source_, "packet", sample_of(packet, caps, origin).get(), &shed);
  return shed != FALSE;
}

bool Feed::is_sound_awaited() const {
  return g_signal_has_handler_pending(source_, g_signal_lookup("sound", G_OBJECT_TYPE(source_)), 0, FALSE) !=
         FALSE;
}

void Feed::announce_sound(GstBuffer* packet, GstCaps* caps, const PacketOrigin& origin) const {
  g_signal_emit_by_name(source_, "sound", sample_of(packet, caps, origin).get());
}

void Feed::set_threads(GstElement* decoder) const {
  const unsigned threads = settings_.decoder_threads;
  set_decoder_threads(decoder, threads > 0 ? threads : settings_.cores, threads > 1);
}

}  // namespace sluice::gst
