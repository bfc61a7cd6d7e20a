// A seeded street, seen by a detector with the usual faults, and counted with the default settings.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <map>
#include <random>

#include "core/media/results/geometry.hpp"
#include "core/media/tracking/tracker.hpp"
#include "core/media/tracking/zones/zones.hpp"

namespace sluice::test {
namespace {

constexpr Box kPicture{0, 0, 1280, 720};
/// A pillar in front of the road and the pavement.
constexpr Box kPillar{380, 250, 70, 470};

constexpr const char* kZones = R"(
[[line]]
name = "cars"
points = [[640, 520], [640, 250]]
classes = ["car"]
[[line]]
name = "trucks"
points = [[640, 520], [640, 250]]
classes = ["truck"]
[[line]]
name = "pavement"
points = [[700, 720], [760, 640], [700, 540]]
[[zone]]
name = "road"
points = [[700, 250], [1200, 250], [1200, 520], [700, 520]]
[[zone]]
name = "bays"
points = [[0, 100], [1280, 100], [1280, 240], [0, 240]]
dwell = 10
)";

/// Goes at a steady speed from one waypoint to the next.
struct Actor {
  struct Waypoint {
    double seconds;
    double x;  ///< of the middle of its bottom edge
    double y;
  };

  std::string label;
  float width = 0;
  float height = 0;
  std::vector<Waypoint> path;
  double hidden_from = 0;
  double hidden_until = 0;

  [[nodiscard]] std::optional<Box> box_at(double seconds) const {
    if (seconds < path.front().seconds || seconds >= path.back().seconds) return std::nullopt;
    if (seconds >= hidden_from && seconds < hidden_until) return std::nullopt;
    const auto to = std::ranges::upper_bound(path, seconds, {}, &Waypoint::seconds);
    const auto from = to - 1;
    const double share = (seconds - from->seconds) / (to->seconds - from->seconds);
    return Box{static_cast<float>(std::lerp(from->x, to->x, share)) - width / 2,
               static_cast<float>(std::lerp(from->y, to->y, share)) - height, width, height};
  }
};

class Street {
 public:
  Street(unsigned seed, double seconds) : random_(seed) {
    for (const bool rightwards : {true, false}) {
      add_vehicles(rightwards, seconds);
      add_people(rightwards, seconds);
    }
    for (const double bay : {200, 420, 640, 860, 1080}) add_parking(bay, seconds);
  }

  /// What a detector gives: it misses, doubts, mislabels, boxes twice, and sees what is not there.
  std::vector<Object> detect(double seconds) {
    std::vector<Object> objects;
    for (const Actor& actor : actors_) {
      const std::optional<Box> whole = actor.box_at(seconds);
      if (!whole) continue;
      const Box box = visible_part(*whole);
      if (box.w * box.h < 0.3F * whole->w * whole->h || chance(0.08)) continue;
      const auto confidence = static_cast<float>(chance(0.1) ? between(0.25, 0.4) : between(0.5, 0.95));
      if (actor.label == "person") {
        objects.push_back({"person", 0, confidence, jittered(box)});
        if (chance(0.7))
          objects.push_back({"face", 1, 0.8F, jittered({box.x + box.w / 4, box.y + 4, box.w / 2, 18})});
        continue;
      }
      const bool is_car = (actor.label == "car") != chance(0.08);
      objects.push_back({is_car ? "car" : "truck", is_car ? 2 : 7, confidence, jittered(box)});
      if (chance(0.15))
        objects.push_back({is_car ? "truck" : "car", is_car ? 7 : 2, confidence * 0.7F, jittered(box)});
    }
    if (chance(0.05)) {
      const Box box{static_cast<float>(between(0, 1200)), static_cast<float>(between(0, 600)), 60, 60};
      objects.push_back({"dog", 16, static_cast<float>(between(0.25, 0.5)), box});
    }
    return objects;
  }

  std::map<std::string, int> truth;

 private:
  // Not the standard distributions, whose values differ from one library to the next.
  double between(double least, double most) {
    return std::lerp(least, most, static_cast<double>(random_()) / std::mt19937::max());
  }
  bool chance(double share) { return between(0, 1) < share; }

  Box jittered(const Box& box) {
    const auto noise = [&](float size) {
      return size * static_cast<float>(between(-0.04, 0.04) + between(-0.04, 0.04));
    };
    const float left = box.x <= 0 ? 0 : box.x + noise(box.w);
    const float top = box.y <= 0 ? 0 : box.y + noise(box.h);
    const float right = box.x + box.w >= kPicture.w ? kPicture.w : box.x + box.w + noise(box.w);
    return intersection({left, top, right - left, box.y + box.h + noise(box.h) - top}, kPicture);
  }

  static Box visible_part(const Box& whole) {
    Box box = intersection(whole, kPicture);
    if (box.y < kPillar.y) return box;
    float left = box.x;
    float right = box.x + box.w;
    if (left >= kPillar.x) left = std::max(left, kPillar.x + kPillar.w);
    if (right <= kPillar.x + kPillar.w) right = std::min(right, kPillar.x);
    return {left, box.y, std::max(right - left, 0.0F), box.h};
  }

  Actor vehicle() {
    const bool truck = chance(0.3);
    const double scale = between(0.9, 1.1);
    return {truck ? "truck" : "car", static_cast<float>(scale * (truck ? 160 : 120)),
            static_cast<float>(scale * (truck ? 85 : 60))};
  }

  /// Across the picture, changing pace twice.
  void cross(Actor actor, double start, bool rightwards, double y, double drift, double speed) {
    double seconds = start;
    for (int leg = 0; leg <= 3; ++leg) {
      const double x = -100 + leg * 1480.0 / 3;
      actor.path.push_back({seconds, rightwards ? x : kPicture.w - x, y + between(-drift, drift)});
      seconds += 1480.0 / 3 / (speed * between(0.9, 1.1));
    }
    actors_.push_back(std::move(actor));
  }

  void add_vehicles(bool rightwards, double seconds) {
    for (double start = between(1, 3); start < seconds;) {
      const Actor actor = vehicle();
      cross(actor, start, rightwards, rightwards ? 480 : 370, 8, between(250, 420));
      ++truth[fmt::format("{}s {}", actor.label, rightwards ? "in" : "out")];
      ++truth["road in"];
      start += between(2.5, 6);
    }
  }

  void add_people(bool rightwards, double seconds) {
    for (double start = between(1, 3); start < seconds;) {
      const auto scale = static_cast<float>(between(0.85, 1.15));
      const double speed = between(70, 110);
      cross({"person", 38 * scale, 92 * scale}, start, rightwards, between(630, 690), 15, speed);
      ++truth[rightwards ? "pavement in" : "pavement out"];
      start += between(3, 9);
    }
  }

  /// Each drives in from the top, stands, is hidden for a time, and backs out.
  void add_parking(double x, double seconds) {
    for (double start = between(1, 10); start + 45 < seconds;) {
      Actor actor = vehicle();
      const double stay = between(25, 40);
      actor.path = {{start, x, -5},
                    {start + 2, x, 170},
                    {start + 3, x, 200},
                    {start + 3 + stay, x, 200},
                    {start + 4 + stay, x, 170},
                    {start + 6 + stay, x, -5}};
      actor.hidden_from = start + between(7, 10);
      actor.hidden_until = actor.hidden_from + between(3, 12);
      start = actor.path.back().seconds + between(1, 10);
      actors_.push_back(std::move(actor));
      ++truth["bays in"];
      ++truth["bays dwell"];
    }
  }

  std::mt19937 random_;
  std::vector<Actor> actors_;
};

class Simulation : public ::testing::TestWithParam<int> {};

TEST_P(Simulation, CountsAreWithinTwoPercent) {
  const int rate = GetParam();
  // Slow streams have few frames, so they can afford to be long.
  const double seconds = std::max(120, 2400 / rate);
  const char* chosen = std::getenv("SLUICE_TEST_SEED");  // NOLINT(concurrency-mt-unsafe)
  Street street(static_cast<unsigned>((chosen != nullptr ? std::stoi(chosen) : 1) * 100 + rate), seconds);
  Tracker tracker({});
  ZoneWatcher watcher(parse_zones(kZones, "street"));
  std::map<std::string, int> counted;
  for (int frame = 0; frame < (seconds + 30) * rate; ++frame) {
    const Moment now{static_cast<double>(frame) / rate, 1280, 720};
    FrameResults results{street.detect(now.seconds)};
    tracker.update(results, now);
    watcher.update(results, now);
    for (const ZoneEvent& event : results.events) {
      if (event.type == "line-cross") ++counted[event.zone + " " + event.direction];
      if (event.type == "zone-enter") ++counted[event.zone + " in"];
      if (event.type == "zone-dwell") ++counted[event.zone + " dwell"];
    }
  }
  // Errors in one count do not make up for those in another.
  int total = 0;
  int wrong = 0;
  std::string table;
  for (const auto& [name, count] : counted) street.truth.try_emplace(name, 0);
  for (const auto& [name, count] : street.truth) {
    total += count;
    wrong += std::abs(counted[name] - count);
    table += fmt::format("{}: {} of {}; ", name, counted[name], count);
  }
  fmt::print("{} frames a second: {} wrong of {}. {}\n", rate, wrong, total, table);
  EXPECT_GT(total, 150);
  EXPECT_LE(wrong, 0.02 * total) << table;
}

INSTANTIATE_TEST_SUITE_P(Rates, Simulation, ::testing::Values(2, 3, 5, 10, 15, 30));

}  // namespace
}  // namespace sluice::test
