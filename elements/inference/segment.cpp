#include "core/media/results/geometry.hpp"
#include "core/media/results/transform.hpp"
#include "core/media/video/alpha.hpp"
#include "elements/base/video_inference.hpp"

namespace sluice::gst {
namespace {

constexpr const char* kAlphaCaps = GST_VIDEO_CAPS_MAKE("{ A420, AYUV, VUYA, BGRA, RGBA, ARGB, ABGR, GBRA }");

class Segment final : public VideoInference {
 public:
  explicit Segment(GstElement* element) : VideoInference(element, Task::segment) {}

 private:
  [[nodiscard]] CapsPtr transform_caps(GstPadDirection /*direction*/, GstCaps* caps) const override {
    if (list("alpha").empty()) return CapsPtr(gst_caps_ref(caps));
    return intersect(caps, CapsPtr(gst_caps_from_string(kAlphaCaps)).get());
  }

  /// An old matte would show the background wherever its subject has moved away.
  [[nodiscard]] bool drops_under_overload() const override { return !list("alpha").empty(); }

  void amend(GstBuffer* buffer, const VideoStream& video, FrameJob::Outcome& outcome, bool ran) override {
    if (!outcome.alphas) return;
    const Rect part = video.visible_part(buffer);
    const Box whole = box_of({0, 0, part.width, part.height});
    if (ran || !outcome.alphas->empty()) {
      last_masks_ = std::move(*outcome.alphas);
    } else {
      for (Mask& mask : last_masks_) Stretch::between(last_whole_, whole).apply(mask.area);
    }
    last_whole_ = whole;

    const MappedFrame mapping(buffer, video, GST_MAP_READWRITE);
    const Component plane = mapping.alpha();
    paint_alpha(last_masks_, {const_cast<uint8_t*>(plane.data), plane.row_stride, plane.pixel_stride,
                              part.width, part.height});
  }

  /// A frame that `inference-interval` skips keeps these, so that the background does not flash through.
  std::vector<Mask> last_masks_;
  Box last_whole_;
};

}  // namespace

extern const ElementType kSegment{
    .name = "sluicesegment",
    .type_name = "GstSluiceSegment",
    .title = "Sluice segmenter",
    .classification = "Filter/Analyzer/Video",
    .description = "Attaches a class mask to each frame or its objects, and can make it the alpha channel",
    .caps = raw_video_caps,
    .properties = Segment::properties<kSegmentElement>,
    .create = create<Segment>,
};

}  // namespace sluice::gst
