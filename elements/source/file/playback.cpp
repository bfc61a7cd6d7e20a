#include "elements/source/file/playback.hpp"

#include <utility>

#include "elements/base/pads.hpp"
#include "elements/base/stock_video.hpp"
#include "elements/base/video.hpp"
#include "elements/pictures/picture_syntax.hpp"
#include "elements/source/file/display_matrix.hpp"
#include "elements/source/file/mp4_faults.hpp"
#include "elements/source/file/picture_decoder.hpp"
#include "elements/source/file/program_stream.hpp"
#include "elements/source/file/truncation.hpp"
#include "elements/source/file/upright.hpp"
#include "elements/source/signal.hpp"

namespace sluice::gst {
namespace {

constexpr GstVideoOrientationMethod kUpright = GST_VIDEO_ORIENTATION_IDENTITY;

/// Motion JPEG, from a container or a camera, is video: it keeps GStreamer's decoders, which give YUV and may
/// be hardware.
bool is_still_picture(GstPad* pad, GstCaps* caps) {
  if (gst_element_factory_can_sink_all_caps(picture_decoder_factory(), caps) == FALSE) return false;
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  if (gst_structure_has_name(fields, "image/jpeg") == FALSE) return true;
  const PadPtr target(gst_ghost_pad_get_target(GST_GHOST_PAD(pad)));
  return target && factory_name(GST_PAD_PARENT(target.get())) == "typefind" &&
         gst_structure_has_field(fields, "framerate") == FALSE;
}

// The signal's type has no replacement.
G_GNUC_BEGIN_IGNORE_DEPRECATIONS
/// Null leaves the choice to decodebin.
GValueArray* choose_factories(GstElement* /*decodebin*/, GstPad* pad, GstCaps* caps,
                              GValueArray* /*factories*/, gpointer /*data*/) {
  if (!is_still_picture(pad, caps)) return nullptr;
  GValueArray* only = g_value_array_append(g_value_array_new(1), nullptr);
  g_value_set_object(g_value_init(g_value_array_get_nth(only, 0), G_TYPE_OBJECT), picture_decoder_factory());
  return only;
}
G_GNUC_END_IGNORE_DEPRECATIONS

std::optional<GstVideoOrientationMethod> orientation_of_packet(GstBuffer* packet) {
  if (gst_buffer_memcmp(packet, 0, kJpegStart.data(), kJpegStart.size()) != 0) return std::nullopt;
  GstMapInfo map;
  if (gst_buffer_map(packet, &map, GST_MAP_READ) == FALSE) return std::nullopt;
  const auto orientation = exif_orientation({reinterpret_cast<const char*>(map.data), map.size});
  gst_buffer_unmap(packet, &map);
  return orientation ? std::optional(method_of(*orientation)) : std::nullopt;
}

/// Reading at will, qtdemux ends all tracks at the first sample that is missing from any, and so leaves out
/// good ones of the others.
void read_in_order(GstElement* demuxer) {
  const PadPtr sink(gst_element_get_static_pad(demuxer, "sink"));
  add_pad_probe(sink.get(), GST_PAD_PROBE_TYPE_QUERY_UPSTREAM, [](GstPad* /*pad*/, GstPadProbeInfo* info) {
    GstQuery* query = GST_PAD_PROBE_INFO_QUERY(info);
    if (GST_QUERY_TYPE(query) != GST_QUERY_SCHEDULING) return GST_PAD_PROBE_OK;
    gst_query_add_scheduling_mode(query, GST_PAD_MODE_PUSH);
    return GST_PAD_PROBE_HANDLED;
  });
}

}  // namespace

Playback::Playback(GstElement* pipeline, GstAppSink* video_sink, const std::optional<std::string>& uri)
    : video_(video_sink != nullptr),
      live_(!uri),
      path_(uri ? take_string(g_filename_from_uri(uri->c_str(), nullptr, nullptr)) : "") {
  if (video_) show_upright(video_sink, converts_);
  connect_signal(pipeline, "deep-element-added",
                 [this](GstBin* /*parent*/, GstElement* element) { set_up(element); });
  for (const auto& element : items_of<GstElement>(gst_bin_iterate_recurse(GST_BIN(pipeline))))
    guarded(element.get(), [&] { set_up(element.get()); });
}

void Playback::set_up(GstElement* element) {
  if (factory_name(element) == "mpegpsdemux") mend_program_stream(element);
  if (factory_name(element) == "qtdemux" && !live_) mend_mp4_demuxer(element, stated_duration_);
  if (factory_name(element) == "qtdemux" && !path_.empty() && truncation()) read_in_order(element);
  if (!live_ && path_.empty() && GST_IS_BASE_SRC(element)) watch_download(GST_BASE_SRC(element));
  if (!video_) return;
  if (factory_name(element) == "decodebin")
    g_signal_connect(element, "autoplug-sort", G_CALLBACK(choose_factories), nullptr);
  if (!live_ && is_of_type(element, GST_ELEMENT_FACTORY_TYPE_PARSER | kPictures)) drop_cut_frame(element);
  if (is_of_type(element, GST_ELEMENT_FACTORY_TYPE_DECODER | kPictures)) tag_orientation(element);
}

void Playback::watch_download(GstBaseSrc* source) {
  // The parts of an HLS or DASH stream are fetched by sources of their own, inside the demuxer.
  if (factory_name(GST_ELEMENT(GST_OBJECT_PARENT(source))) != "uridecodebin") return;
  add_pad_probe(source->srcpad, GST_PAD_PROBE_TYPE_BUFFER, [this](GstPad* pad, GstPadProbeInfo* info) {
    downloader_ = GST_OBJECT_PARENT(pad);
    gint64 size = 0;
    if (download_size_ == 0 && gst_pad_query_duration(pad, GST_FORMAT_BYTES, &size) != FALSE && size > 0)
      download_size_ = size;
    if (download_size_ > 0) download_.add(GST_PAD_PROBE_INFO_BUFFER(info));
    return GST_PAD_PROBE_OK;
  });
}

/// In a stream whose frames have no length, such as MPEG-TS, a parser takes the end of the data for the end
/// of the last frame. A decoder would make up what that frame lacks.
void Playback::drop_cut_frame(GstElement* parser) {
  const PadPtr sink(gst_element_get_static_pad(parser, "sink"));
  const PadPtr source(gst_element_get_static_pad(parser, "src"));
  if (!sink || !source) return;
  on_eos(sink.get(), [this, output = source.get()] {
    if (broken_off_ || truncation()) drop_buffers(output);
  });
}

/// Tells a decoder, which passes it on with the frames, of an orientation that GStreamer does not read.
void Playback::tag_orientation(GstElement* decoder) {
  const PadPtr sink(gst_element_get_static_pad(decoder, "sink"));
  if (!sink) return;
  // Ours reads EXIF itself. It gets a file in pieces, which are no packets that could be saved.
  const bool ours = gst_element_get_factory(decoder) == picture_decoder_factory();
  const std::optional<FileBytes> file = bytes();
  add_pad_probe(sink.get(), GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                [this, ours, container = file ? orientation_of_container(*file) : kUpright, told = kUpright](
                    GstPad* pad, GstPadProbeInfo* info) mutable {
                  if (GstEvent* event = probed_event(info)) {
                    if (const auto tagged = orientation_in(event)) will_convert_ = tagged != kUpright;
                    return GST_PAD_PROBE_OK;
                  }
                  const GstVideoOrientationMethod orientation =
                      container != kUpright
                          ? container
                          : orientation_of_packet(GST_PAD_PROBE_INFO_BUFFER(info)).value_or(kUpright);
                  if (ours) will_convert_ = !live_ || orientation != kUpright;
                  if ((!ours || container != kUpright) && std::exchange(told, orientation) != orientation)
                    gst_pad_send_event(pad, orientation_event(orientation).release());
                  return GST_PAD_PROBE_OK;
                });
}

std::optional<gint64> Playback::duration(GstAppSink* sink) const {
  gint64 time = stated_duration_;
  if (time <= 0 && gst_pad_peer_query_duration(GST_BASE_SINK_PAD(sink), GST_FORMAT_TIME, &time) == FALSE)
    return std::nullopt;
  return time > 0 ? std::optional(time) : std::nullopt;
}

bool Playback::note_error(GstMessage* error) {
  if (error->src == nullptr || error->src != downloader_) return false;
  broken_off_ = true;
  return true;
}

std::optional<FileBytes> Playback::bytes() const {
  if (!path_.empty()) return bytes_of_file(path_);
  return download_size_ > 0 ? std::optional(download_.bytes(download_size_)) : std::nullopt;
}

std::optional<std::string> Playback::truncation() const {
  const std::optional<FileBytes> file = bytes();
  return file ? find_truncation(*file) : std::nullopt;
}

}  // namespace sluice::gst
