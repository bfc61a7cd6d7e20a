// Short scenes that are easy to miscount, each at several frame rates, with the default settings.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <set>

#include "core/media/results/geometry.hpp"
#include "core/media/tracking/tracker.hpp"
#include "core/media/tracking/zones/zones.hpp"

namespace sluice::test {
namespace {

using Counts = std::map<std::string, int>;

constexpr Box kPicture{0, 0, 640, 360};
const std::string kLine = "[[line]]\nname = 'l'\npoints = [[320, 360], [320, 0]]\n";
const std::string kZone = "[[zone]]\nname = 'z'\npoints = [[200, 0], [440, 0], [440, 360], [200, 360]]\n";
const std::string kWhole = "[[zone]]\nname = 'z'\npoints = [[0, 0], [640, 0], [640, 360], [0, 360]]\n";

/// Goes at a steady speed from one waypoint to the next.
struct Actor {
  struct Waypoint {
    double seconds;
    double x;  ///< of its middle
  };

  std::vector<Waypoint> path;
  std::string label = "person";
  float confidence = 0.85F;
  Box box{0, 160, 36, 90};
  std::array<double, 2> hidden{};  ///< from and until

  [[nodiscard]] Box box_at(double seconds) const {
    if (seconds < path.front().seconds || seconds >= path.back().seconds) return {};
    if (seconds >= hidden[0] && seconds < hidden[1]) return {};
    const auto to = std::ranges::upper_bound(path, seconds, {}, &Waypoint::seconds);
    const auto from = to - 1;
    const double x = std::lerp(from->x, to->x, (seconds - from->seconds) / (to->seconds - from->seconds));
    return intersection({static_cast<float>(x) - box.w / 2, box.y, box.w, box.h}, kPicture);
  }
};

Actor walker(double start, double speed = 80) { return {{{start, -18}, {start + 676 / speed, 658}}}; }

class Scene : public ::testing::TestWithParam<int> {
 protected:
  /// The number of each kind of event, and of ids.
  Counts play(const std::vector<Actor>& actors, const std::string& zones) {
    ZoneWatcher watcher(parse_zones(zones, "scene"));
    Tracker tracker({});
    double end = 0;
    for (const Actor& actor : actors) end = std::max(end, actor.path.back().seconds + 4);
    Counts counts;
    std::set<uint64_t> ids;
    for (int frame = 0; frame < end * GetParam(); ++frame) {
      const Moment now{(frame + 0.3) / GetParam(), 640, 360};
      FrameResults results;
      for (const Actor& actor : actors) {
        const Box box = actor.box_at(now.seconds);
        if (box.w >= 2) results.objects.push_back({actor.label, 0, actor.confidence, box});
      }
      tracker.update(results, now);
      watcher.update(results, now);
      for (const Object& object : results.objects) ids.insert(object.track);
      for (const ZoneEvent& event : results.events)
        ++counts[event.direction.empty() ? event.type.substr(5) : event.direction];
      warned = warned || tracker.is_failing_to_link();
    }
    ids.erase(0);
    counts["ids"] = static_cast<int>(ids.size());
    return counts;
  }

  bool warned = false;
};

TEST_P(Scene, PeopleInCloseFileAreNotTakenToWalkBackwards) {
  std::vector<Actor> file;
  file.reserve(5);
  for (int i = 0; i < 5; ++i) file.push_back(walker(1 + 0.7 * i));
  EXPECT_EQ(play(file, kLine), (Counts{{"in", 5}, {"ids", 5}}));
}

TEST_P(Scene, OneWhoIsHiddenForAMinuteAndWalksOnIsOneVisit) {
  // The cover lifts before the person sets off, or after.
  for (const double early : {-1.0, 0.4, 0.9}) {
    const Actor actor{.path = {{1, 0}, {5, 290}, {70 - early, 290}, {76, 660}}, .hidden = {10, 70}};
    EXPECT_EQ(play({actor}, kLine + kZone), (Counts{{"in", 1}, {"enter", 1}, {"leave", 1}, {"ids", 1}}))
        << early;
  }
}

TEST_P(Scene, OneWhoComesInByTheEdgeDoesNotTakeAHiddenNeighboursId) {
  const Actor stander{.path = {{0, 60}, {20, 60}}, .box = {0, 100, 36, 90}, .hidden = {4, 14}};
  EXPECT_EQ(play({stander, walker(5)}, kLine + kZone),
            (Counts{{"in", 1}, {"enter", 1}, {"leave", 1}, {"ids", 2}}));
}

TEST_P(Scene, OneWhoStopsDeadAtTheEdgeKeepsTheId) {
  const Actor actor{{{1, 400}, {3.15, 622}, {8, 622}, {9, 660}}};
  Counts counts = play({actor}, kWhole);
  EXPECT_EQ(counts["enter"], 1);
  EXPECT_EQ(counts["leave"], 1);
}

TEST_P(Scene, AnUnlikeLabelAtFirstMakesNoSecondObject) {
  const Actor dog{{{1, 40}, {2.5, 160}}, "dog"};
  const Actor person{{{2.5, 170}, {8.5, 660}}};
  EXPECT_EQ(play({dog, person}, kLine + kWhole), (Counts{{"in", 1}, {"enter", 1}, {"leave", 1}, {"ids", 1}}));
}

TEST_P(Scene, ACarThatIsFirstCalledAPersonIsNotCountedAsOne) {
  constexpr Box kCar{0, 200, 80, 45};
  const Actor wrong{.path = {{1, 60}, {1.6, 120}}, .box = kCar};
  const Actor right{.path = {{1.6, 120}, {7.2, 680}}, .label = "car", .box = kCar};
  EXPECT_EQ(play({wrong, right}, kWhole + "classes = 'person'")["enter"], 0);
  EXPECT_EQ(play({wrong, right}, kWhole + "classes = 'car'")["enter"], 1);
}

TEST_P(Scene, SwayingOnALineIsOneCrossingAndAUTurnIsTwo) {
  Actor loiterer{{{1, 0}}};
  for (int i = 0; i < 20; ++i) loiterer.path.push_back({5 + 1.3 * i, i % 2 == 0 ? 332.0 : 308.0});
  loiterer.path.push_back({36, 660});
  EXPECT_EQ(play({loiterer}, kLine), (Counts{{"in", 1}, {"ids", 1}}));
  EXPECT_EQ(play({{{{1, 0}, {5, 335}, {6, 335}, {10, -20}}}}, kLine),
            (Counts{{"in", 1}, {"out", 1}, {"ids", 1}}));
}

TEST_P(Scene, StepsInAndOutOfAFullZoneRaiseOneAlarm) {
  Actor restless;
  for (int i = 0; i < 12; ++i) restless.path.push_back({1.5 * i, i % 2 == 0 ? 470.0 : 410.0});
  Counts counts = play({{{{0, 260}, {20, 260}}}, restless}, kZone + "capacity = 1");
  EXPECT_GT(counts["enter"], 4);
  EXPECT_EQ(counts["crowded"], 1);
}

TEST_P(Scene, AFaceThatIsFoundBeforeItsPersonDoesNotEnter) {
  Actor face = walker(1);
  face.label = "face";
  face.box = {0, 165, 20, 20};
  Actor person = walker(1);
  person.hidden = {1, 2.3};
  Counts counts = play({face, person}, kWhole);
  EXPECT_EQ(counts["enter"], 1);
  EXPECT_EQ(play({face}, kWhole)["enter"], 1) << "with no person, the face counts";
}

TEST_P(Scene, AFaintPersonWhoNeverMovesIsAFixture) {
  const std::string zone = kZone + "dwell = 12\n";
  // The second walker passes right over it.
  Actor sign{.path = {{6, 300}, {40, 300}}, .confidence = 0.5F, .box = {0, 190, 30, 60}};
  EXPECT_EQ(play({walker(1), sign, walker(12)}, zone), (Counts{{"enter", 2}, {"leave", 2}, {"ids", 2}}));
  EXPECT_FALSE(warned);
  sign.path[0].seconds = 0;
  EXPECT_EQ(play({walker(1), sign}, zone), (Counts{{"enter", 2}, {"leave", 2}, {"ids", 2}}))
      << "it was there first, and loses its id when someone walks by";
  EXPECT_EQ(play({sign}, zone)["dwell"], 1) << "there is no one to compare it with";
  sign.label = "car";
  EXPECT_EQ(play({walker(1), sign}, zone)["dwell"], 1);
}

TEST_P(Scene, AFaintPersonCountsOnMovingAndFromThenOn) {
  const Actor faint{.path = {{11, 250}, {20, 250}, {23, 400}, {40, 400}}, .confidence = 0.45F};
  EXPECT_EQ(play({walker(1), faint}, kLine + kZone + "dwell = 15"),
            (Counts{{"in", 2}, {"enter", 2}, {"leave", 1}, {"dwell", 1}, {"ids", 2}}));
}

INSTANTIATE_TEST_SUITE_P(Rates, Scene, ::testing::Values(2, 3, 5, 10, 25));

}  // namespace
}  // namespace sluice::test
