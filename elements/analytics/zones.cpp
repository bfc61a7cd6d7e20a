#include "core/media/tracking/zones/zones.hpp"

#include <utility>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/media/results/stages.hpp"
#include "elements/analytics/analytics_element.hpp"

namespace sluice::gst {
namespace {

class Zones final : public AnalyticsElement {
 public:
  using AnalyticsElement::AnalyticsElement;

  static Properties properties() {
    return {text_property("config", "A TOML file of [[zone]] polygons and directed [[line]]s"),
            text_property("zones", "The text of such a file, in place of config")};
  }

 private:
  /// So many frames with objects, none of them tracked, show that the tracker is missing.
  static constexpr int kUntrackedFrames = 25;

  void configure() override {
    const std::string path = text("config");
    const std::string zones = text("zones");
    require(path.empty() || zones.empty(), "set config or zones, not both");
    require(!path.empty() || !zones.empty(),
            "no zones: set the config property to a TOML file of [[zone]]s and [[line]]s");
    zones_ = path.empty() ? parse_zones(zones, "zones") : read_zones(path);
    watcher_ = ZoneWatcher(zones_);
    checked_classes_ = warned_of_camera_ = false;
    last_ = {};
    untracked_ = 0;
  }

  void forget() override {
    watcher_.reset();
    checked_classes_ = false;
  }

  void interrupt(FrameResults& results, double seconds, Break kind) override {
    watcher_.close(results, seconds,
                   kind == Break::gap ? ZoneWatcher::Ending::gap : ZoneWatcher::Ending::end_of_stream);
  }

  void analyse(FrameResults& results, const Moment& now, GstBuffer* /*buffer*/) override {
    if (!std::exchange(checked_classes_, true)) {
      for (const Zone& zone : zones_)
        require_given(results, zone.classes,
                      fmt::format("the {} \"{}\"", zone.line ? "line" : "zone", zone.name));
    }
    watcher_.update(results, now);
    if (now.width != last_.width || now.height != last_.height) check_size(now);
    last_ = now;
    check_for_tracks(results.objects);
    if (watcher_.camera_swept_a_line() && !std::exchange(warned_of_camera_, true)) {
      post_warning(
          "The whole picture moved and carried an object over a line, which was not counted. If the camera "
          "was turned, draw the zones again. If it is fixed over a conveyor, set camera-motion=false on "
          "sluicetrack.");
    }
  }

  void check_size(const Moment& now) const {
    if (const std::vector<std::string> outside = watcher_.out_of_frame(); !outside.empty()) {
      post_warning(
          fmt::format("These zones lie outside the {}x{} picture, so they count nothing: {}. If they were "
                      "drawn on a larger one, give its size.",
                      now.width, now.height, joined(outside)));
    }
    if (const std::vector<std::string> distorted = watcher_.distorted(); !distorted.empty()) {
      post_warning(
          fmt::format("The {}x{} picture has other proportions than the one that these zones are for, so "
                      "they are stretched to it: {}.",
                      now.width, now.height, joined(distorted)));
    }
  }

  void check_for_tracks(const std::vector<Object>& objects) {
    if (untracked_ == kUntrackedFrames || objects.empty()) return;
    if (std::ranges::any_of(objects, [](const Object& object) { return object.track != 0; })) {
      untracked_ = kUntrackedFrames;
    } else if (++untracked_ == kUntrackedFrames) {
      post_warning(
          "No object has had a track so far, and zones count only tracks. Put sluicetrack before "
          "sluicezones, or lower its threshold.");
    }
  }

  std::vector<Zone> zones_;
  ZoneWatcher watcher_{std::vector<Zone>()};
  Moment last_;
  int untracked_ = 0;
  bool checked_classes_ = false;
  bool warned_of_camera_ = false;
};

}  // namespace

extern const ElementType kZones{
    .name = "sluicezones",
    .type_name = "GstSluiceZones",
    .title = "Sluice zones",
    .classification = "Filter/Analyzer/Video",
    .description = "Reports and counts tracks that enter, stay in and leave polygons, or cross lines",
    .caps = raw_video_caps,
    .properties = Zones::properties,
    .create = create<Zones>,
};

}  // namespace sluice::gst
