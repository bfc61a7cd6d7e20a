#include <algorithm>
#include <opencv2/core/utility.hpp>
#include <utility>

#include "core/base/cores.hpp"
#include "core/base/error.hpp"
#include "core/media/results/stages.hpp"
#include "elements/base/element.hpp"
#include "elements/base/video.hpp"
#include "elements/meta/regions.hpp"
#include "elements/meta/results_meta.hpp"
#include "elements/overlay/annotate.hpp"
#include "elements/overlay/redactor.hpp"

namespace sluice::gst {
namespace {

constexpr size_t kMaxLabelLength = 48;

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
                      "Some of boxes, captions, keypoints, masks and zones, separated by commas; or all, or "
                      "none. Add recomputed to tint where change-aware inference worked",
                      "all")};
  }

  void start() override {
    // OpenCV's own count of cores knows only the innermost cgroup's quota.
    static std::once_flag once;
    std::call_once(once, [] {
      if (cv::getNumThreads() > available_cores()) cv::setNumThreads(available_cores());
    });
    video_ = {};
    warned_ = warned_of_blur_ = checked_classes_ = has_foreign_results_ = false;
    redactor_ = Redactor({list("blur"), list("keep"), flag("blur-changes")});
    style_ = {.hidden = list("blur"),
              .drawable = [this](const std::string& text, const std::string& otherwise) {
                return drawable(text, otherwise);
              }};
    choose_parts();
  }

  bool sink_event(EventPtr event) override {
    video_.observe(event.get());
    const GstEventType type = GST_EVENT_TYPE(event.get());
    if (type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START) redactor_.forget();
    if (type == GST_EVENT_EOS && !redactor_.never_seen().empty()) {
      post_warning(fmt::format("Nothing was blurred for \"{}\": no object or mask had that label.",
                               joined(redactor_.never_seen())));
    }
    return Element::sink_event(std::move(event));
  }

  GstFlowReturn chain(BufferPtr buffer) override {
    const FrameResults* ours = find_results(buffer.get());
    const FrameResults results = ours != nullptr ? *ours : FrameResults{objects_of_regions(buffer.get())};
    Redactor::Plan plan;
    if (redactor_.is_active())
      plan = plan_blur(buffer.get(), results, ours == nullptr && results.objects.empty());
    if (!plan.empty() || has_something_to_draw(results)) {
      buffer = writable(std::move(buffer));
      // Mapping for writing copies memory that another branch, or the decoder, still reads.
      MappedFrame mapped(buffer.get(), video_, GST_MAP_READWRITE);
      Pen pen(mapped.frame());
      plan.carry_out(pen);
      annotate(pen, results, style_);
      mapped.commit();
    }
    return gst_pad_push(source_pad(), buffer.release());
  }

 private:
  [[nodiscard]] bool has_something_to_draw(const FrameResults& results) const {
    return style_.recomputed || !results.objects.empty() || !results.attributes.empty() ||
           !results.class_masks.empty() || !results.counts.empty();
  }

  void choose_parts() {
    std::vector<std::string> names = list("draw");
    const auto take = [&](std::string_view part) {
      return std::erase_if(names, [&](const std::string& name) { return equal_ignoring_case(name, part); }) >
             0;
    };
    const bool all = take("all");
    take("none");
    style_.boxes = take("boxes") || all;
    style_.captions = take("captions") || all;
    style_.keypoints = take("keypoints") || all;
    style_.masks = take("masks") || all;
    style_.zones = take("zones") || all;
    style_.recomputed = take("recomputed");
    require(names.empty(),
            "draw cannot be {}: it takes boxes, captions, keypoints, masks, zones, recomputed, all or none",
            joined(names));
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
    return {.hidden = {.boxes = {box_of({0, 0, mapped.frame().width, mapped.frame().height})}}};
  }

  /// The font has only ASCII: accents are dropped, and text in another script gives way to `otherwise`.
  std::string drawable(const std::string& original, const std::string& otherwise) {
    const auto printable = [](char letter) { return g_ascii_isprint(letter); };
    std::string text = original;
    if (!std::all_of(text.begin(), text.end(), printable)) {
      text = take_string(g_str_to_ascii(take_string(g_utf8_make_valid(text.c_str(), -1)).c_str(), "C"));
      if (text.find('?') != std::string::npos || !std::all_of(text.begin(), text.end(), printable))
        text = otherwise;
      if (!std::exchange(warned_, true)) {
        post_warning(fmt::format(
            "The overlay's font has only ASCII, so \"{}\" is drawn as \"{}\". Records keep the real labels.",
            original, text));
      }
    }
    return text.size() > kMaxLabelLength ? text.substr(0, kMaxLabelLength) + "..." : text;
  }

  VideoStream video_;
  Style style_;
  Redactor redactor_{Redactor::Options()};
  bool checked_classes_ = false;
  bool has_foreign_results_ = false;
  bool warned_ = false;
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
