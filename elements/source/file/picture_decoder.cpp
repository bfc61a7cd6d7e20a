#include "elements/source/file/picture_decoder.hpp"

#include <utility>

#include "core/base/error.hpp"
#include "elements/base/element.hpp"
#include "elements/base/video.hpp"
#include "elements/pictures/picture_file.hpp"
#include "elements/pictures/picture_syntax.hpp"
#include "elements/source/file/upright.hpp"

namespace sluice::gst {
namespace {

/// Between the pictures of a stream there may be padding or a few headers. More after a first picture is a
/// trailer, such as the clip of a motion photo, in which anything may look like the start of a picture.
constexpr size_t kMostBytesBetween = 4096;

/// An element serves one decodebin's one stream, so it needs no reset.
class PictureDecoder final : public Element {
 public:
  explicit PictureDecoder(GstElement* owner) : Element(owner) {
    gst_pad_use_fixed_caps(source_pad());
    gst_segment_init(&segment_, GST_FORMAT_TIME);
  }

  GstFlowReturn chain(BufferPtr buffer) override {
    if (in_trailer_) return GST_FLOW_OK;
    const size_t size = gst_buffer_get_size(buffer.get());
    require(bytes_.size() + size <= kMostPictureBytes, "The picture takes more than {} bytes.",
            kMostPictureBytes);
    bytes_.resize(bytes_.size() + size);
    gst_buffer_extract(buffer.get(), 0, bytes_.data() + bytes_.size() - size, size);
    if (timed_) return size == 0 ? GST_FLOW_OK : send(std::exchange(bytes_, {}), buffer.get());

    GstFlowReturn flow = GST_FLOW_OK;
    while (flow == GST_FLOW_OK && skip_to_picture()) {
      const std::optional<size_t> length = end_.find(bytes_);
      if (!length) break;
      flow = send(std::string_view(bytes_).substr(0, *length), nullptr);
      in_trailer_ = has_companions(bytes_);
      bytes_.erase(0, *length);
      end_ = {};
    }
    return flow;
  }

  bool sink_event(EventPtr event) override {
    switch (GST_EVENT_TYPE(event.get())) {
      case GST_EVENT_CAPS: input_.reset(gst_caps_ref(caps_in(event.get()))); return true;
      case GST_EVENT_SEGMENT: {
        const GstSegment* segment = nullptr;
        gst_event_parse_segment(event.get(), &segment);
        timed_ = segment->format == GST_FORMAT_TIME;
        if (timed_) segment_ = *segment;
        segment_sent_ = false;
        return true;
      }
      case GST_EVENT_FLUSH_STOP:
        bytes_.clear();
        end_ = {};
        break;
      case GST_EVENT_EOS:
        if (!bytes_.empty() && skip_to_picture()) send(std::exchange(bytes_, {}), nullptr);
        break;
      case GST_EVENT_STREAM_START: break;
      default:
        // Nothing else may go before the caps and the segment, which wait for the first picture.
        if (segment_sent_ || !GST_EVENT_IS_SERIALIZED(event.get())) break;
        if (GST_EVENT_IS_STICKY(event.get())) early_.push_back(std::move(event));
        return true;
    }
    return Element::sink_event(std::move(event));
  }

 private:
  /// Neither pad's caps limit the other's.
  [[nodiscard]] CapsPtr transform_caps(GstPadDirection /*direction*/, GstCaps* /*caps*/) const override {
    return CapsPtr(gst_caps_new_any());
  }

  [[nodiscard]] const GstStructure* input() const {
    require(input_ != nullptr, "A picture came before its caps.");
    return gst_caps_get_structure(input_.get(), 0);
  }

  /// Drops what lies before the next picture. False if none has started yet.
  bool skip_to_picture() {
    if (pictures_ == 0) return true;
    const std::string_view mark =
        gst_structure_has_name(input(), "image/png") != FALSE ? kPngStart : kJpegStart;
    const size_t start = bytes_.find(mark);
    in_trailer_ = in_trailer_ || (pictures_ == 1 && std::min(start, bytes_.size()) > kMostBytesBetween);
    if (in_trailer_ || start == std::string::npos) return false;
    bytes_.erase(0, start);
    return true;
  }

  /// `packet` has the times, if there are any.
  GstFlowReturn send(std::string_view bytes, GstBuffer* packet) {
    GstFlowReturn flow = GST_FLOW_OK;
    decode_picture(bytes, gst_structure_get_name(input()), [&](const Image& picture, int milliseconds) {
      flow = send_frame(picture, milliseconds, packet);
      return flow == GST_FLOW_OK && packet == nullptr;
    });
    return flow;
  }

  GstFlowReturn send_frame(const Image& picture, int milliseconds, GstBuffer* packet) {
    GstVideoInfo info = info_of(picture);
    BufferPtr pixels = buffer_of(picture);
    if (milliseconds > 0) pixels->duration = milliseconds * GST_MSECOND;
    gst_structure_get_fraction(input(), "framerate", &info.fps_n, &info.fps_d);
    gst_structure_get_fraction(input(), "pixel-aspect-ratio", &info.par_n, &info.par_d);
    CapsPtr caps(gst_video_info_to_caps(&info));
    if (!output_ || gst_caps_is_equal(caps.get(), output_.get()) == FALSE)
      gst_pad_push_event(source_pad(), gst_event_new_caps(caps.get()));
    output_ = std::move(caps);
    if (!std::exchange(segment_sent_, true))
      gst_pad_push_event(source_pad(), gst_event_new_segment(&segment_));
    for (EventPtr& event : std::exchange(early_, {})) gst_pad_push_event(source_pad(), event.release());
    if (std::exchange(orientation_, picture.orientation) != picture.orientation)
      gst_pad_push_event(source_pad(), orientation_event(method_of(picture.orientation)).release());

    if (packet != nullptr) {
      gst_buffer_copy_into(pixels.get(), packet, static_cast<GstBufferCopyFlags>(GST_BUFFER_COPY_METADATA), 0,
                           -1);
    } else {
      pixels->pts = next_time_;
      next_time_ =
          GST_BUFFER_DURATION_IS_VALID(pixels.get()) ? next_time_ + pixels->duration : GST_CLOCK_TIME_NONE;
    }
    ++pictures_;
    return gst_pad_push(source_pad(), pixels.release());
  }

  CapsPtr input_;
  CapsPtr output_;
  GstSegment segment_{};
  bool segment_sent_ = false;
  bool timed_ = false;
  std::vector<EventPtr> early_;
  Orientation orientation_ = Orientation::upright;

  std::string bytes_;  ///< not yet decoded
  PictureEnd end_;
  uint64_t pictures_ = 0;
  GstClockTime next_time_ = 0;  ///< pictures that merely follow each other in a file have no times
  bool in_trailer_ = false;
};

constexpr const char* kFormats = "image/jpeg; image/png; image/bmp; image/tiff; image/webp; image/gif";

const ElementType kType{
    .name = "sluicepicturedec",
    .type_name = "GstSluicePictureDec",
    .title = "Sluice picture decoder",
    .classification = "Codec/Decoder/Image",
    .description = "Decodes still pictures as a viewer shows them",
    .caps = [] { return CapsPtr(gst_caps_from_string(kFormats)); },
    .properties = [] { return Properties(); },
    .create = create<PictureDecoder>,
    .source_caps = [] { return CapsPtr(gst_caps_from_string(GST_VIDEO_CAPS_MAKE("RGB"))); },
};

}  // namespace

GstElementFactory* picture_decoder_factory() {
  static GstElementFactory* const factory =
      register_element(nullptr, kType) ? gst_element_factory_find(kType.name) : nullptr;
  return factory;
}

}  // namespace sluice::gst
