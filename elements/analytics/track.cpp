#include <utility>

#include "core/base/error.hpp"
#include "core/media/tracking/camera_motion.hpp"
#include "core/media/tracking/tracker.hpp"
#include "elements/analytics/analytics_element.hpp"
#include "elements/analytics/merged_regions.hpp"
#include "elements/base/cuda_memory.hpp"
#include "elements/meta/regions.hpp"

namespace sluice::gst {
namespace {

class Track final : public AnalyticsElement {
 public:
  using AnalyticsElement::AnalyticsElement;

  static Properties properties() {
    constexpr double kHour = 3600;
    const TrackerOptions usual;
    return {
        number_property("threshold", "A less confident detection can continue a track, but not begin one", 0,
                        1, usual.threshold),
        count_property("min-hits", "Detections in a row before an object gets an id", 1, 1000,
                       usual.min_hits),
        number_property("max-age", "Seconds for which a moving track that is out of sight can be found again",
                        0, kHour, usual.max_age),
        number_property("still-age",
                        "The most seconds for which a track that stood still is remembered out of sight", 0,
                        24 * kHour, usual.still_age),
        flag_property("camera-motion",
                      "Allow for a shaking or panning camera. Turn it off where the whole view moves past a "
                      "fixed one, as on a conveyor",
                      true),
        number_property("coast", "Seconds for which a track that the detector misses keeps a predicted box",
                        0, kHour, usual.coast)};
  }

 private:
  void configure() override {
    tracker_ = Tracker({.threshold = static_cast<float>(number("threshold")),
                        .min_hits = count("min-hits"),
                        .max_age = std::max(number("max-age"), number("coast")),
                        .still_age = number("still-age"),
                        .coast = number("coast")});
    follow_camera_ = flag("camera-motion");
    camera_.reset();
    warned_of_count_ = warned_of_links_ = false;
  }

  void forget() override {
    tracker_.reset();
    camera_.reset();
  }

  void interrupt(FrameResults& /*results*/, double /*seconds*/, Break /*kind*/) override { forget(); }

  void analyse(FrameResults& results, const Moment& now, GstBuffer* buffer) override {
    if (results.objects.size() > Tracker::kMaxObjects && !std::exchange(warned_of_count_, true)) {
      post_warning(fmt::format("A frame has {} objects. Only the {} most confident are tracked and counted.",
                               results.objects.size(), Tracker::kMaxObjects));
    }
    const size_t detected = tracker_.update(results, now, camera_shift(results, now, buffer));
    const std::span<const Object> objects = results.objects;
    merge_regions(buffer, objects.first(detected));
    RegionWriter regions(buffer);
    regions.set_tracks(objects.first(detected));
    regions.add(objects.subspan(detected), nullptr);
    if (tracker_.is_failing_to_link() && !std::exchange(warned_of_links_, true)) {
      post_warning(
          "Objects keep coming and going with no track, so they are not counted: each is detected too few "
          "times, or too far apart. Raise the frame rate, or lower inference-interval or min-hits.");
    }
  }

  Shift camera_shift(const FrameResults& results, const Moment& now, GstBuffer* buffer) {
    if (!follow_camera_) return {};
    std::vector<Box> boxes;
    std::ranges::transform(results.objects, std::back_inserter(boxes), &Object::box);
    if (boxes.empty() && !tracker_.has_tracks()) {
      camera_.reset();
      return {};
    }
    if (!camera_.is_due(boxes, now.seconds)) return {};
    std::ranges::copy(tracker_.boxes_in_sight(), std::back_inserter(boxes));
    try {
      VideoBuffer planes(buffer, video());
      const Frame* placed = planes.in_place();
      if (placed == nullptr) return camera_.measure(planes.mapped_frame(), boxes, now.seconds);
      const auto [component, period, offsets] = CameraMotion::rows_read(*placed);
      return camera_.measure(rows_.fetch(buffer, *placed, component, period, offsets), boxes, now.seconds);
    } catch (const Error& error) {
      // Boxes can be tracked on buffers that have no pixels to read.
      follow_camera_ = false;
      post_warning(fmt::format("Camera motion is not allowed for from here on: {}.", error.what()));
      return {};
    }
  }

  Tracker tracker_{{}};
  CameraMotion camera_;
  RowDownload rows_;
  bool follow_camera_ = true;
  bool warned_of_count_ = false;
  bool warned_of_links_ = false;
};

}  // namespace

extern const ElementType kTrack{
    .name = "sluicetrack",
    .type_name = "GstSluiceTrack",
    .title = "Sluice tracker",
    .classification = "Filter/Analyzer/Video",
    .description = "Gives objects stable ids, and carries their boxes over frames that the detector skips",
    .caps = raw_video_caps,
    .properties = Track::properties,
    .create = create<Track>,
};

}  // namespace sluice::gst
