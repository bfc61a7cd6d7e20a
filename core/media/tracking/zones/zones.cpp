#include "core/media/tracking/zones/zones.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/media/results/geometry.hpp"
#include "core/media/results/transform.hpp"
#include "core/media/tracking/boxes.hpp"

namespace sluice {
namespace {

/// A track that is missed for no longer than this many seconds counts as in sight throughout.
constexpr double kLongestDropout = 1.5;
constexpr double kUsualTimeout = 2;
/// A zone that is crowded again raises no second event unless it had room for over so many seconds.
constexpr double kLeastRoom = 2;

/// An anchor names a side of the object as the picture is shown, which may not be as it is stored.
Keypoint anchor_of(const Box& box, Zone::Anchor anchor, Orientation orientation) {
  using enum Zone::Anchor;
  const auto along = [&](Zone::Anchor start, Zone::Anchor end) {
    return anchor == start ? 0.0F : anchor == end ? 1.0F : 0.5F;
  };
  return point_in(box, along(left, right), along(top, bottom), orientation);
}

/// The picture that a zone's points are given in.
Box drawn_on(const Zone& zone, const Moment& first, int enlargement = 1) {
  if (zone.fractions) return {0, 0, 1, 1};
  if (zone.size) return {0, 0, (*zone.size)[0], (*zone.size)[1]};
  return box_of({0, 0, first.width / enlargement, first.height / enlargement});
}

std::vector<Keypoint> stretched(std::vector<Keypoint> points, const Box& from, const Box& to) {
  for (Keypoint& point : points) Stretch::between(from, to).apply(point);
  return points;
}

}  // namespace

/// What happens at one zone or line at one time.
class ZoneWatcher::Step {
 public:
  Step(Watch& watch, double seconds, std::vector<ZoneEvent>& events)
      : watch_(&watch), seconds_(seconds), events_(&events) {}

  /// `scale` takes the frame's pixels to the watch's. Gives false if the camera swept a line over the object.
  bool see(const Object& object, const TrackStatus* status, const Moment& now, const Stretch& scale) {
    const Zone& zone = watch_->zone;
    // A prediction may overshoot, so it only shows that the track lives.
    if (object.predicted) {
      const auto found = watch_->visits.find(object.track);
      if (found != watch_->visits.end()) found->second.present_at = seconds_;
      return true;
    }
    const auto [place, is_new] = watch_->visits.try_emplace(object.track);
    Visit& visit = place->second;
    if (is_new && zone.line) visit.sides = LineSides();
    if (is_new) visit.seen_at = seconds_ - (object.earlier.empty() ? 0 : object.earlier[0].ago);
    const auto is_wanted = [&](const std::string& label, int id) {
      return zone.classes.empty() || is_among(label, id, zone.classes);
    };
    const bool is_part =
        status != nullptr && status->part_of && is_wanted(status->part_of->label, status->part_of->id);
    // Only Sluice's tracker steadies labels. With another, the first label that the zone counts is kept.
    if (status != nullptr || !visit.wanted) {
      visit.wanted = is_wanted(object.label, object.label_id) && !is_part;
      visit.label = object.label;
    }
    visit.stage = object.stage;
    visit.reported = status != nullptr;

    bool believed = true;
    const auto move_to = [&](Box box, double seconds, bool still) {
      scale.apply(box);
      const ZonePosition at{anchor_of(box, zone.anchor, now.orientation),
                            zone.margin * std::min(box.w, box.h), seconds, still};
      if (auto* line = std::get_if<LineSides>(&visit.sides)) {
        believed = line->see(watch_->points, at, zone.inertia, visit.changes) && believed;
      } else {
        std::get<ZoneSides>(visit.sides).see(watch_->points, at, zone.inertia, visit.changes);
      }
    };
    for (const Detection& earlier : object.earlier) {
      if (is_new && is_trackable(earlier.box)) move_to(earlier.box, seconds_ - earlier.ago, false);
    }
    move_to(object.box, seconds_, status != nullptr && status->still);

    const double step = seconds_ - visit.seen_at;
    if (!visit.missed || step <= kLongestDropout) visit.watched += step;
    visit.seen_at = visit.present_at = seconds_;
    visit.missed = false;
    constexpr size_t kMostWaiting = 64;
    const bool trusted =
        status == nullptr || status->settled || (status->likely && visit.wanted && !watch_->tells_apart);
    const bool waits = status != nullptr && status->awaits_whole && zone.classes.size() != 1;
    if ((trusted && !waits) || visit.changes.size() >= kMostWaiting) settle(object.track, visit);
    check_dwell(object.track, visit);
    return believed || !visit.wanted;
  }

  /// Reports the changes that waited, by the label that the track now has.
  void settle(uint64_t track, Visit& visit) {
    for (const SideChange& change : std::exchange(visit.changes, {})) {
      if (watch_->zone.line) {
        if (!visit.wanted) continue;
        ++(change.in ? watch_->count.in : watch_->count.out);
        add("line-cross", track, visit, change.seconds).direction = change.in ? "in" : "out";
        continue;
      }
      visit.in = change.in;
      if (change.in && visit.wanted) enter(track, visit, change.seconds);
      if (!change.in) leave(track, visit, change.seconds, "");
    }
    // A track's label can change while it is inside.
    if (visit.in && visit.wanted && !visit.counted) enter(track, visit, visit.seen_at);
    if (!visit.wanted) leave(track, visit, visit.seen_at, "label");
  }

  /// The track has ended: reports all but its leaving.
  void finish(uint64_t track, Visit& visit) {
    std::visit([&](auto& sides) { sides.finish(visit.changes); }, visit.sides);
    if (!visit.changes.empty()) settle(track, visit);
  }

  void leave(uint64_t track, Visit& visit, double seconds, const char* reason) {
    if (!std::exchange(visit.counted, false)) return;
    ++watch_->count.out;
    --watch_->count.inside;
    ZoneEvent& event = add("zone-leave", track, visit, seconds);
    event.seconds = std::max(seconds - visit.since, 0.0);
    event.reason = reason;
  }

  /// Call when the frame's leaves are in, so that one who takes another's place raises no alarm.
  /// `previous` is the time of the frame before.
  void check_capacity(double previous) {
    const std::optional<uint64_t>& capacity = watch_->zone.capacity;
    const bool crowded = capacity && watch_->count.inside > *capacity;
    if (!crowded) return;
    const std::optional<double> before = std::exchange(watch_->crowded_at, seconds_);
    if (before && previous - *before <= kLeastRoom) return;
    const auto newest = std::ranges::max_element(watch_->visits, {}, [](const auto& entry) {
      return std::tuple(entry.second.counted, entry.second.since, entry.first);
    });
    add("zone-crowded", newest->first, newest->second, seconds_).count = watch_->count.inside;
  }

 private:
  ZoneEvent& add(const char* type, uint64_t track, const Visit& visit, double seconds) {
    return events_->emplace_back(ZoneEvent{.type = type,
                                           .zone = watch_->zone.name,
                                           .track = track,
                                           .label = visit.label,
                                           .ago = seconds_ - seconds});
  }

  void enter(uint64_t track, Visit& visit, double seconds) {
    if (std::exchange(visit.counted, true)) return;
    ++watch_->count.in;
    ++watch_->count.inside;
    visit.since = seconds;
    // If it was out of sight since, that time is not known to have been spent inside.
    visit.watched = std::min(visit.seen_at - seconds, visit.watched);
    visit.dwelt = false;
    add("zone-enter", track, visit, seconds);
  }

  void check_dwell(uint64_t track, Visit& visit) {
    constexpr double kRounding = 1e-6;
    const double dwell = watch_->zone.dwell;
    if (!visit.counted || visit.dwelt || dwell <= 0 || visit.watched < dwell - kRounding) return;
    if (!std::get<ZoneSides>(visit.sides).plainly_in()) return;
    visit.dwelt = true;
    add("zone-dwell", track, visit, seconds_).seconds = seconds_ - visit.since;
  }

  Watch* watch_;
  double seconds_;
  std::vector<ZoneEvent>* events_;
};

ZoneWatcher::ZoneWatcher(const std::vector<Zone>& zones) {
  const auto first = std::ranges::find_if(zones, [](const Zone& zone) { return !zone.classes.empty(); });
  const bool lists_differ = std::any_of(first, zones.end(), [&](const Zone& zone) {
    return !zone.classes.empty() && zone.classes != first->classes;
  });
  for (const Zone& zone : zones)
    watches_.push_back({zone, zone.classes.size() == 1 || (!zone.classes.empty() && lists_differ)});
  reset();
}

void ZoneWatcher::reset() {
  for (Watch& watch : watches_) {
    watch.count = {watch.zone.name, watch.zone.line};
    watch.visits.clear();
    watch.crowded_at.reset();
  }
}

std::vector<std::string> ZoneWatcher::out_of_frame() const {
  std::vector<std::string> names;
  for (const Watch& watch : watches_) {
    if (!first_) break;
    const auto [left, right] = std::ranges::minmax(watch.points, {}, &Keypoint::x);
    const auto [top, bottom] = std::ranges::minmax(watch.points, {}, &Keypoint::y);
    const Box picture = first_->picture();
    if (right.x < 0 || bottom.y < 0 || left.x > picture.w || top.y > picture.h)
      names.push_back(watch.zone.name);
  }
  return names;
}

std::vector<std::string> ZoneWatcher::distorted() const {
  std::vector<std::string> names;
  for (const Watch& watch : watches_) {
    if (!first_ || watch.zone.fractions) continue;
    const Stretch stretch = Stretch::between(drawn_on(watch.zone, *first_), now_.picture());
    if (std::abs(stretch.across / stretch.down - 1) > 0.05F) names.push_back(watch.zone.name);
  }
  return names;
}

ZoneCount ZoneWatcher::count_of(const Watch& watch) const {
  ZoneCount count = watch.count;
  if (first_) count.points = stretched(watch.points, first_->picture(), now_.picture());
  return count;
}

void ZoneWatcher::update(FrameResults& results, const Moment& now) {
  if (!first_) {
    first_ = now;
    const int enlargement = results.enlargement_at(now.width);
    for (Watch& watch : watches_)
      watch.points = stretched(watch.zone.points, drawn_on(watch.zone, now, enlargement), now.picture());
  }
  const double previous = std::exchange(now_, now).seconds;
  const Box picture = first_->picture();
  const Stretch scale = Stretch::between(now.picture(), picture);
  const TrackReport nothing;
  const TrackReport& report = results.tracks ? *results.tracks : nothing;
  const Shift camera{report.camera.x * picture.w, report.camera.y * picture.h};

  for (Watch& watch : watches_) {
    Step step(watch, now.seconds, results.events);
    for (auto& [track, visit] : watch.visits) {
      std::visit([&](Sides& sides) { sides.camera_moved(camera); }, visit.sides);
      visit.missed = visit.missed || now.after_pause;
    }
    for (const Object& object : results.objects) {
      if (object.track == 0 || !is_trackable(object.box)) continue;
      if (!step.see(object, report.find(object.track), now, scale)) camera_swept_ = true;
    }
    for (auto next = watch.visits.begin(); next != watch.visits.end();) {
      auto& [track, visit] = *next;
      const TrackStatus* status = report.find(track);
      const bool unseen = visit.seen_at < now.seconds && results.ran(visit.stage);
      visit.missed = visit.missed || (status != nullptr ? status->missed : unseen);
      // Another maker's tracker does not say when it gives a track up.
      const double timeout = watch.zone.timeout.value_or(visit.reported ? INFINITY : kUsualTimeout);
      const bool gone = (visit.reported && results.tracks && status == nullptr) ||
                        (unseen && now.seconds - visit.present_at > timeout);
      if (gone) {
        step.finish(track, visit);
        step.leave(track, visit, visit.seen_at, "lost");
      }
      next = gone ? watch.visits.erase(next) : std::next(next);
    }
    step.check_capacity(previous);
    results.counts.push_back(count_of(watch));
  }
}

void ZoneWatcher::close(FrameResults& results, double seconds, Ending ending) {
  const bool is_gap = ending == Ending::gap;
  for (Watch& watch : watches_) {
    Step step(watch, seconds, results.events);
    for (auto& [track, visit] : watch.visits) step.finish(track, visit);
    const ZoneCount before = count_of(watch);
    Step closing(watch, seconds, is_gap ? results.events : results.closed);
    for (auto& [track, visit] : watch.visits)
      closing.leave(track, visit, visit.seen_at, is_gap ? "gap" : "end");
    watch.visits.clear();
    watch.crowded_at.reset();
    results.counts.push_back(is_gap ? count_of(watch) : before);
  }
}

}  // namespace sluice
