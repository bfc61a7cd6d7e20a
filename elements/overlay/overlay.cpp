#include <algorithm>
#include <opencv2/core/utility.hpp>
#include <utility>

#include "core/base/cores.hpp"
#include "core/base/error.hpp"
#include "core/media/results/stages.hpp"
#include "core/media/tracking/stream_clock.hpp"
#include "elements/base/element.hpp"
#include "elements/base/video.hpp"
#include "elements/drawing/annotate.hpp"
#include "elements/drawing/redactor.hpp"
#include "elements/meta/regions.hpp"
#include "elements/meta/results_meta.hpp"

namespace sluice::gst {
namespace {

using namespace drawing;

class Overlay final : public Element {
 public:
  using Element::Element;

  static Properties properties() {
    return {
        text_property("blur",
                      "Labels or class numbers, separated by commas: blur those objects, and those classes "
                      "of a mask, instead of drawing them"),
        text_property("keep",
                      "Labels or class numbers, separated by commas: blur everything but those objects and "
                      "those classes of a mask"),
        flag_property("blur-changes",
                      "On a frame that a detector skipped, also blur whatever has changed since it last ran",
                      true),
        text_property("draw",
                      "Some of boxes, captions, keypoints, masks, trails and zones, separated by commas; or "
                      "all, or none. Add recomputed to tint where change-aware inference worked",
                      "all"),
        number_property("trail-length", "Seconds of a track's path to draw behind it; 0 for none", 0, 600,
                        2)};
  }

  void start() override {
    // OpenCV's own count of cores knows only the innermost cgroup's quota.
    static std::once_flag once;
    std::call_once(once, [] {
      if (cv::getNumThreads() > available_cores()) cv::setNumThreads(available_cores());
    });
    video_ = {};
    warned_of_font_ = warned_of_blur_ = checked_classes_ = has_foreign_results_ = false;
    redactor_ = Redactor({list("blur"), list("keep"), flag("blur-changes")});
    style_ = Style::parse(list("draw"), list("blur"));
    forget();
    if (style_.captions && !Typesetter::has_font()) {
      style_.captions = false;
      post_warning("No font is installed, so no captions are drawn. Install one, such as fonts-noto-core.");
    }
  }

  bool sink_event(EventPtr event) override {
    video_.observe(event.get());
    const GstEventType type = GST_EVENT_TYPE(event.get());
    if (type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START) forget();
    if (type == GST_EVENT_EOS && !redactor_.never_seen().empty()) {
      post_warning(fmt::format("Nothing was blurred for \"{}\": no object or mask had that label.",
                               joined(redactor_.never_seen())));
    }
    return Element::sink_event(std::move(event));
  }

  GstFlowReturn chain(BufferPtr buffer) override {
    const FrameResults* ours = find_results(buffer.get());
    const FrameResults results = ours != nullptr ? *ours : FrameResults{objects_of_regions(buffer.get())};
    clock_.advance(GST_BUFFER_PTS_IS_VALID(buffer.get())
                       ? std::optional(static_cast<double>(buffer->pts) / GST_SECOND)
                       : std::nullopt,
                   {});
    trails_.advance(clock_.seconds());
    Redactor::Plan plan;
    if (redactor_.is_active())
      plan = plan_blur(buffer.get(), results, ours == nullptr && results.objects.empty());
    if (!plan.empty() || has_something_to_draw(results)) {
      buffer = writable(std::move(buffer));
      // Mapping for writing copies memory that another branch, or the decoder, still reads.
      MappedFrame mapped(buffer.get(), video_, GST_MAP_READWRITE);
      const Pen pen(mapped.frame());
      if (style_.trails) draw_trails(pen, results, style_, trails_);
      plan.carry_out(pen);
      annotate(pen, results, style_, captioner_);
      mapped.commit();
    }
    if (!captioner_.typesetter.unreadable().empty() && !std::exchange(warned_of_font_, true)) {
      post_warning(
          fmt::format("No installed font has every character of the caption \"{}\". Install one for its "
                      "script, such as fonts-noto-core or fonts-noto-cjk.",
                      captioner_.typesetter.unreadable()));
    }
    return gst_pad_push(source_pad(), buffer.release());
  }

 private:
  /// The next frame has nothing to do with the last.
  void forget() {
    redactor_.forget();
    captioner_ = {};
    trails_ = Trails(number("trail-length"));
  }

  [[nodiscard]] bool has_something_to_draw(const FrameResults& results) const {
    return style_.recomputed || !results.objects.empty() || !results.attributes.empty() ||
           !results.class_masks.empty() || !results.counts.empty();
  }

  /// A frame with no results at all is hidden whole, unless they come from an application or another vendor's
  /// detector, which may leave a frame alone when they find nothing in it.
  Redactor::Plan plan_blur(GstBuffer* buffer, const FrameResults& results, bool is_bare) {
    const MappedFrame mapped(buffer, video_, GST_MAP_READ);
    if (!is_bare) {
      has_foreign_results_ = results.open_ended;
      if (!std::exchange(checked_classes_, true)) {
        require_given(results, redactor_.options().blur, "blur");
        require_given(results, redactor_.options().keep, "keep");
      }
      return redactor_.plan(results, mapped.frame());
    }
    if (!std::exchange(warned_of_blur_, true)) {
      post_warning(fmt::format(
          "A frame came with no results, so {}. Put sluiceoverlay after the detector, in the same pipeline.",
          has_foreign_results_ ? "it is taken to hold no objects" : "all of it is blurred"));
    }
    if (has_foreign_results_) return redactor_.plan(results, mapped.frame());
    GST_DEBUG_OBJECT(element(), "blurring all of a frame that has no results");
    return {.hidden = {.boxes = {box_of({0, 0, mapped.frame().width, mapped.frame().height})}}};
  }

  VideoStream video_;
  StreamClock clock_;
  Style style_;
  Captioner captioner_;
  Trails trails_;
  Redactor redactor_{Redactor::Options()};
  bool checked_classes_ = false;
  bool has_foreign_results_ = false;
  bool warned_of_font_ = false;
  bool warned_of_blur_ = false;
};

}  // namespace

extern const ElementType kOverlay{
    .name = "sluiceoverlay",
    .type_name = "GstSluiceOverlay",
    .title = "Sluice overlay",
    .classification = "Filter/Editor/Video",
    .description = "Draws what Sluice elements found, and blurs chosen classes",
    .caps = raw_video_caps,
    .properties = Overlay::properties,
    .create = create<Overlay>,
};

}  // namespace sluice::gst
