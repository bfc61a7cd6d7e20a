#include <mutex>

#include "core/base/parse.hpp"
#include "core/media/results/stages.hpp"
#include "core/media/tracking/camera_motion.hpp"
#include "core/media/tracking/stream_clock.hpp"
#include "core/media/tracking/tracker.hpp"
#include "core/media/tracking/zones/zones.hpp"
#include "pipelines/library/bridge.hpp"
#include "sluice/tracking.hpp"

namespace sluice::library {
namespace {

TrackerOptions tracker_options(const v1::Options& given) {
  allow_only(given, {"threshold", "min-hits", "max-age", "still-age", "coast"});
  const auto read = [&]<class Number>(const std::string& name, Number& value, double least, double most) {
    if (!given.contains(name)) return;
    const std::optional<Number> number = parse_number<Number>(trimmed(given.at(name)));
    if (!number || *number < least || *number > most)
      fail(Cause::bad_setting, "{} must be a number from {} to {}, not \"{}\"", name, least, most,
           given.at(name));
    value = *number;
  };
  constexpr double kHour = 3600;
  TrackerOptions options;
  read("threshold", options.threshold, 0, 1);
  read("min-hits", options.min_hits, 1, 1000);
  read("max-age", options.max_age, 0, kHour);
  read("still-age", options.still_age, 0, 24 * kHour);
  read("coast", options.coast, 0, kHour);
  options.max_age = std::max(options.max_age, options.coast);
  return options;
}

std::vector<Zone> zones_of(const v1::Options& given) {
  allow_only(given, {"config", "zones"});
  require(given.size() == 1, "give config, a TOML file of [[zone]]s and [[line]]s, or else zones, its text");
  return given.contains("config") ? read_zones(given.at("config")) : parse_zones(given.at("zones"), "zones");
}

/// The frames of one stream, as they are given in turn.
class FrameSequence {
 public:
  /// `analyse(results, now, jumped)` changes a copy of the results.
  template <class Analyse>
  v1::Results next(const v1::Results& given, double seconds, const Analyse& analyse) {
    Report report = v1::Access::open<Report>(given);
    require(std::isfinite(seconds), Cause::bad_input, "a frame's time cannot be {}", seconds);
    require(report.record.width > 0, Cause::bad_input,
            "these results are not of a frame whose size is known");
    const std::scoped_lock lock(mutex);
    const bool jumped = clock.advance(seconds, {});
    report.record.pts = seconds;
    analyse(report.results,
            Moment{.seconds = clock.seconds(),
                   .width = report.record.width,
                   .height = report.record.height,
                   .after_pause = clock.after_pause()},
            jumped);
    return to_public(std::move(report));
  }

  std::mutex mutex;
  StreamClock clock;
};

}  // namespace
}  // namespace sluice::library

namespace sluice::v1 {

using library::translate_exceptions;

struct Tracker::State {
  sluice::Tracker tracker;
  CameraMotion camera;
  library::FrameSequence frames;

  Shift camera_shift(const FrameResults& results, const Moment& now, const sluice::Frame& frame) {
    require(frame.width == now.width && frame.height == now.height, sluice::Cause::bad_input,
            "the results are of a picture of {}x{}, and the frame is {}x{}", now.width, now.height,
            frame.width, frame.height);
    std::vector<sluice::Box> boxes = tracker.boxes_in_sight();
    std::ranges::transform(results.objects, std::back_inserter(boxes), &sluice::Object::box);
    return camera.measure(frame, boxes, now.seconds);
  }
};

Tracker::Tracker(const Options& options)
    : state_(translate_exceptions([&] {
        return new State{sluice::Tracker(library::tracker_options(options)), {}, {}};
      })) {}

Tracker::~Tracker() = default;

Results Tracker::update(const Results& results, double seconds, const std::optional<Frame>& frame) {
  return translate_exceptions([&] {
    return state_->frames.next(results, seconds, [&](FrameResults& own, const Moment& now, bool jumped) {
      if (jumped) state_->tracker.reset();
      if (jumped || !frame) state_->camera.reset();
      state_->tracker.update(
          own, now,
          frame ? state_->camera_shift(own, now, Access::open<library::Picture>(*frame).frame) : Shift{});
    });
  });
}

struct Zones::State {
  std::vector<Zone> zones;
  ZoneWatcher watcher{zones};
  library::FrameSequence frames;
};

Zones::Zones(const Options& options)
    : state_(translate_exceptions([&] { return new State{library::zones_of(options)}; },
                                  sluice::Cause::bad_setting)) {}

Zones::~Zones() = default;

Results Zones::update(const Results& results, double seconds) {
  return translate_exceptions([&] {
    return state_->frames.next(results, seconds, [&](FrameResults& own, const Moment& now, bool jumped) {
      for (const Zone& zone : state_->zones) require_given(own, zone.classes, zone.name);
      require(own.tracks || own.objects.empty() ||
                  std::ranges::any_of(own.objects, std::identity(), &sluice::Object::track),
              sluice::Cause::bad_input,
              "zones count tracks, and none of these objects has one: use a Tracker first");
      if (jumped) {
        FrameResults ended;
        state_->watcher.close(ended, now.seconds, ZoneWatcher::Ending::gap);
        std::ranges::move(ended.events, std::back_inserter(own.events));
      }
      state_->watcher.update(own, now);
    });
  });
}

std::vector<Event> Zones::close() {
  return translate_exceptions([&] {
    const std::scoped_lock lock(state_->frames.mutex);
    FrameResults ended;
    state_->watcher.close(ended, state_->frames.clock.seconds(), ZoneWatcher::Ending::end_of_stream);
    return library::to_public(library::Report{.results = {.events = std::move(ended.closed)}}).events();
  });
}

}  // namespace sluice::v1
