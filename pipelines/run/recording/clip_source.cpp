#include "pipelines/run/recording/clip_source.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"
#include "elements/base/messages.hpp"
#include "elements/source/arrival.hpp"
#include "elements/source/packet_origin.hpp"
#include "pipelines/run/recording/mp4_boxes.hpp"

namespace sluice::run {
namespace {

constexpr Time kShortestStep = GST_MSECOND;
constexpr Time kUsualStep = 40 * GST_MSECOND;
/// A camera's clock that moves this much more than it should has been set.
constexpr Time kJump = 5 * GST_SECOND;
/// A stream with intra refresh may give frames but never a key frame. So many are waited for one.
constexpr int kWaitFromStart = 5;
constexpr int kWaitFromMiddle = 1000;
constexpr int kMostPacketsUntimed = 2;

const GstStructure* fields_of(const GstCaps* caps) { return gst_caps_get_structure(caps, 0); }

std::string_view codec_of(const GstCaps* caps) { return gst_structure_get_name(fields_of(caps)); }

bool has_same(const GstCaps* one, const GstCaps* other, const char* field) {
  const GValue* first = gst_structure_get_value(fields_of(one), field);
  const GValue* second = gst_structure_get_value(fields_of(other), field);
  if (first == nullptr || second == nullptr) return first == second;
  return gst_value_compare(first, second) == GST_VALUE_EQUAL;
}

bool is_h26x(const GstCaps* caps) {
  return codec_of(caps) == "video/x-h264" || codec_of(caps) == "video/x-h265";
}

bool is_jpeg(const GstCaps* caps) { return codec_of(caps) == "image/jpeg"; }

/// Whether the stream itself says all that a parser needs.
bool describes_itself(const GstCaps* caps) {
  return is_jpeg(caps) || (is_h26x(caps) && gst_structure_has_field(fields_of(caps), "codec_data") == FALSE);
}

/// Each decoder asks for a framing of its own, and a camera may send its parameter sets only once. These
/// give whole frames as MP4 wants them, with the parameter sets before every key frame.
const char* parser_for(const GstCaps* caps) {
  if (codec_of(caps) == "video/x-h264")
    return "h264parse config-interval=-1 ! video/x-h264,stream-format=avc,alignment=au";
  if (codec_of(caps) == "video/x-h265")
    return "h265parse config-interval=-1 ! video/x-h265,stream-format=hvc1,alignment=au";
  return is_jpeg(caps) ? "jpegparse" : "identity";
}

bool fits_mp4(const GstCaps* caps) {
  static GstStaticCaps codecs = GST_STATIC_CAPS(mp4::kVideoCaps);
  return gst_structure_has_field(fields_of(caps), "width") != FALSE &&
         gst_caps_can_intersect(caps, gst::CapsPtr(gst_static_caps_get(&codecs)).get()) != FALSE;
}

/// Some cameras change their parameter sets at every key frame. Those travel in the packets too, so they
/// need no new file.
bool can_share_file(const GstCaps* one, const GstCaps* other) {
  const auto same = [&](const char* field) { return has_same(one, other, field); };
  return codec_of(one) == codec_of(other) && same("width") && same("height") && same("profile") &&
         (is_h26x(one) || same("codec_data"));
}

}  // namespace

ClipSource::ClipSource(std::string camera, Kind kind)
    : camera_(std::move(camera)),
      kind_(kind),
      encoding_(kind == Kind::frames_only),
      frames_to_wait_(kWaitFromStart) {}

void ClipSource::join_late() { frames_to_wait_ = kWaitFromMiddle; }

void ClipSource::start_encoding(const std::string& reason) {
  if (encoding_.exchange(true)) return;
  log(fmt::format(
      "{}: its clips are {}, since {}.", camera_,
      kind_ == Kind::packets_only ? "made of detect-uri, and not of uri" : "encoded from its frames",
      reason));
  parser_.reset();
  series_caps_.reset();
  last_pts_ = GST_CLOCK_TIME_NONE;
}

ClipSource::Packets ClipSource::add_packet(GstSample* sample, bool live) {
  GstCaps* caps = gst_sample_get_caps(sample);
  if (encoding_ || caps == nullptr) return {};
  const gst::PacketOrigin origin = gst::origin_of(sample);
  GstBuffer* given = gst_sample_get_buffer(sample);
  const GstReferenceTimestampMeta* meta = gst::arrival_meta(given);
  live_ = live;
  input_pts_ = given->pts;
  input_clock_ = origin.time;
  input_arrival_ = meta != nullptr ? meta->timestamp : gst_util_get_timestamp();
  try {
    set_up_parser(caps, origin.connection);
    // A copy, since a driver has only a few buffers to lend.
    gst::BufferPtr copy(gst_buffer_copy_deep(given));
    copy->dts = GST_CLOCK_TIME_NONE;
    parser_->push(std::move(copy));
    require(!origin.transformed, "its pictures are not stored as they are shown");
    return parsed_packets();
  } catch (const Error& error) {
    start_encoding(error.what());
    return {};
  }
}

void ClipSource::set_up_parser(GstCaps* caps, guint64 connection) {
  const bool goes_on =
      parser_ && connection == connection_ && codec_of(caps) == codec_of(parser_caps_.get()) &&
      has_same(caps, parser_caps_.get(), "stream-format") && has_same(caps, parser_caps_.get(), "alignment");
  if (goes_on) {
    // New caps would make the parser forget the parameter sets that it has seen.
    if (describes_itself(caps) || gst_caps_is_equal(caps, parser_caps_.get()) != FALSE) return;
    parser_->send(gst::EventPtr(gst_event_new_caps(caps)));
  } else {
    const gst::CapsPtr input(gst_caps_copy(caps));
    if (describes_itself(caps)) {  // a parser would go on believing these after the stream has changed
      gst_structure_remove_fields(gst_caps_get_structure(input.get(), 0), "width", "height", "profile",
                                  "level", "parsed", nullptr);
    }
    parser_ = std::make_unique<PushPipeline>(parser_for(caps), input.get());
    connection_ = connection;
    offset_.reset();
    last_pts_ = GST_CLOCK_TIME_NONE;
    if (!is_jpeg(caps)) series_caps_.reset();  // each JPEG stands alone, whichever connection brought it
  }
  parser_caps_.reset(gst_caps_ref(caps));
}

ClipSource::Packets ClipSource::parsed_packets() {
  Packets packets;
  for (PushPipeline::Output& output : parser_->take()) {
    const GstCaps* caps = output.caps.get();
    require(fits_mp4(caps), "its {} cannot be stored as it comes", codec_of(caps));
    const std::optional<Time> time = is_jpeg(caps) ? next_in_order(input_pts_, input_arrival_)
                                                   : next_reordered(output.buffer.get(), input_arrival_);
    require(time.has_value(), "its packets do not say when they are to be shown");
    packets.push_back(make_packet(std::move(output), *time, input_arrival_));
    has_key_ = has_key_ || packets.back().is_key();
  }
  return packets;
}

ClipSource::Packets ClipSource::add_frame(const Picture& picture, GstClockTime arrival, bool live,
                                          bool has_packets) {
  if (!encoding_ && !has_packets) start_encoding("it sends no encoded video");
  if (!encoding_ && !has_key_ && --frames_to_wait_ < 0) start_encoding("it sends no key frames");
  if (!encoding_ || (refused_caps_ && gst_caps_is_equal(refused_caps_.get(), picture.caps.get()) != FALSE))
    return {};
  live_ = live;
  Packets packets;
  try {
    if (!encoder_ || !encoder_->takes(picture)) {
      encoder_.reset();
      encoder_ = std::make_unique<Encoder>(picture);
      series_caps_.reset();
    }
    const Time time = next_in_order(picture.frame->pts, arrival);
    input_clock_ = static_cast<Time>(live ? arrival : picture.frame->pts);
    for (PushPipeline::Output& output : encoder_->encode(picture, time))
      packets.push_back(make_packet(std::move(output), time, arrival));
    error_.clear();
  } catch (const Error& error) {
    encoder_.reset();
    refused_caps_.reset(gst_caps_ref(picture.caps.get()));
    error_ = fmt::format("its frames cannot be encoded: {}", error.what());
  }
  return packets;
}

ClipSource::Packets ClipSource::finish() {
  Packets packets;
  try {
    if (parser_) {
      parser_->finish();
      packets = parsed_packets();
    }
  } catch (const Error& error) {
    GST_CAT_INFO(gst::debug_category(), "the parser gave no last packet: %s",
                 error.what());  // as when no key frame ever came
  }
  parser_.reset();
  encoder_.reset();
  refused_caps_.reset();
  series_caps_.reset();
  has_key_ = false;
  frames_to_wait_ = kWaitFromStart;
  last_pts_ = GST_CLOCK_TIME_NONE;
  return packets;
}

/// For where the stream's own times do not tell. A file is read at any pace, so its arrivals say nothing.
Time ClipSource::time_since_last(GstClockTime arrival) const {
  if (!live_ || !GST_CLOCK_TIME_IS_VALID(last_arrival_)) return kUsualStep;
  return std::max(GST_CLOCK_DIFF(last_arrival_, arrival), kShortestStep);
}

/// For a stream that comes in the order in which it is shown.
Time ClipSource::next_in_order(GstClockTime pts, GstClockTime arrival) {
  Time step = time_since_last(arrival);
  if (GST_CLOCK_TIME_IS_VALID(pts) && GST_CLOCK_TIME_IS_VALID(last_pts_) && pts > last_pts_) {
    const Time stated = GST_CLOCK_DIFF(last_pts_, pts);
    if (!live_ || stated < step + kJump) step = std::max(stated, kShortestStep);
  }
  last_pts_ = pts;
  last_arrival_ = arrival;
  newest_ += step;
  return newest_;
}

/// For a stream that may have B-frames. Null if its order cannot be known.
std::optional<Time> ClipSource::next_reordered(GstBuffer* packet, GstClockTime arrival) {
  const Time step = time_since_last(arrival);
  last_arrival_ = arrival;
  if (!GST_BUFFER_PTS_IS_VALID(packet)) {
    if (!offset_ || reordered_ || ++packets_untimed_ > kMostPacketsUntimed) return std::nullopt;
    newest_ += kShortestStep;
    return newest_;
  }
  packets_untimed_ = 0;
  const auto pts = static_cast<Time>(packet->pts);
  const Time ahead = pts + offset_.value_or(0) - newest_;
  const bool key = !GST_BUFFER_FLAG_IS_SET(packet, GST_BUFFER_FLAG_DELTA_UNIT);
  if (!offset_ || ahead < (key ? 0 : -kJump) || (live_ && ahead > step + kJump))
    offset_ = newest_ + step - pts;
  const Time time = pts + *offset_;
  reordered_ = reordered_ || time < newest_;
  newest_ = std::max(newest_, time);
  return time;
}

Packet ClipSource::make_packet(PushPipeline::Output output, Time time, GstClockTime arrival) {
  if (!series_caps_ || !can_share_file(series_caps_.get(), output.caps.get())) {
    series_caps_.reset(gst_caps_ref(output.caps.get()));
    ++series_;
  }
  // Without the metadata: an encoder passes on a frame's results, masks and all.
  gst::BufferPtr data(gst_buffer_copy_region(output.buffer.get(), GST_BUFFER_COPY_MEMORY, 0, -1));
  if (!is_jpeg(output.caps.get()) && GST_BUFFER_FLAG_IS_SET(output.buffer.get(), GST_BUFFER_FLAG_DELTA_UNIT))
    GST_BUFFER_FLAG_SET(data.get(), GST_BUFFER_FLAG_DELTA_UNIT);
  Packet packet{std::move(data), std::move(output.caps), series_,  time, needed_,
                arrival,         input_clock_,           encoding_};
  if (time > last_shown_) {
    packet.needed = needed_ = packet.is_key() ? time : last_shown_ + kShortestStep;
    last_shown_ = time;
  }
  return packet;
}

}  // namespace sluice::run
