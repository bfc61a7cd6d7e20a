#include <algorithm>
#include <utility>

#include "core/base/error.hpp"
#include "elements/base/video.hpp"
#include "elements/meta/results_meta.hpp"
#include "elements/plugin/annotate.hpp"
#include "elements/plugin/elements.hpp"

namespace sluice::gst {
namespace {

constexpr size_t kMaxLabelLength = 48;

class Overlay final : public Element {
 public:
  using Element::Element;

  static Properties properties() { return {}; }

  void start() override {
    video_ = {};
    warned_ = false;
  }

  bool sink_event(EventPtr event) override {
    video_.observe(event.get());
    return Element::sink_event(std::move(event));
  }

  GstFlowReturn chain(BufferPtr buffer) override {
    const FrameResults* results = find_results(buffer.get());
    if (results != nullptr && !results->objects.empty()) {
      buffer = writable(std::move(buffer));
      // Mapping for writing copies memory that another branch, or the decoder, still reads.
      MappedFrame mapped(buffer.get(), video_, GST_MAP_READWRITE);
      annotate(mapped.frame(), find_results(buffer.get())->objects, [this](const Object& object) {
        return fmt::format("{} {:.0f}%", drawable_label(object), object.confidence * 100);
      });
      mapped.commit();
    }
    return gst_pad_push(source_pad(), buffer.release());
  }

 private:
  /// The font has only ASCII: accents are dropped, and a label in another script gives way to its number.
  std::string drawable_label(const Object& object) {
    const auto printable = [](char letter) { return g_ascii_isprint(letter); };
    std::string label = object.label;
    if (!std::all_of(label.begin(), label.end(), printable)) {
      label = take_string(g_str_to_ascii(take_string(g_utf8_make_valid(label.c_str(), -1)).c_str(), "C"));
      if (label.find('?') != std::string::npos || !std::all_of(label.begin(), label.end(), printable)) {
        label = fmt::format("class {}", object.label_id);
      }
      if (!std::exchange(warned_, true)) {
        post_warning(fmt::format(
            "The overlay's font has only ASCII, so \"{}\" is drawn as \"{}\". Records keep the real labels.",
            object.label, label));
      }
    }
    return label.size() > kMaxLabelLength ? label.substr(0, kMaxLabelLength) + "..." : label;
  }

  VideoStream video_;
  bool warned_ = false;
};

}  // namespace

const ElementType kOverlay{
    .name = "sluiceoverlay",
    .type_name = "GstSluiceOverlay",
    .title = "Sluice overlay",
    .classification = "Filter/Editor/Video",
    .description = "Draws the boxes, labels and keypoints that Sluice elements found",
    .caps = raw_video_caps,
    .properties = Overlay::properties,
    .create = create<Overlay>,
};

}  // namespace sluice::gst
