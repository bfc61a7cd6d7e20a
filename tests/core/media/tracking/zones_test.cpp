// Zones and lines: on given tracks, and behind the tracker.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/base/error.hpp"
#include "core/media/tracking/tracker.hpp"
#include "core/media/tracking/zones/zones.hpp"

namespace sluice::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

const std::string kSquare = "[[zone]]\nname = 'z'\npoints = [[100, 0], [300, 0], [300, 500], [100, 500]]\n";
const std::string kGate = "[[line]]\nname = 'g'\npoints = [[100, 300], [100, 100]]\n";

class Zones : public ::testing::Test {
 protected:
  void configure(const std::string& toml) { watcher = ZoneWatcher(parse_zones(toml, "z.toml")); }

  /// Moves the feet of a person who is 40 wide through `places`, one each second. NaN hides the person.
  std::vector<std::string> walk(const std::vector<float>& places, float y = 200, bool predicted = false) {
    std::vector<std::string> events;
    for (const float x : places) {
      FrameResults results;
      if (!std::isnan(x)) {
        results.objects = {
            {.label = "person", .box = {x - 20, y - 100, 40, 100}, .track = 7, .predicted = predicted}};
      }
      now.seconds += 1;
      watcher.update(results, now);
      for (const ZoneEvent& event : results.events) {
        EXPECT_EQ(event.track, 7U);
        events.push_back(event.type + " " +
                         (event.seconds ? fmt::format("{}", *event.seconds) : event.direction));
      }
      const ZoneCount& count = results.counts.at(0);
      counts = {count.in, count.out, count.inside};
    }
    return events;
  }

  ZoneWatcher watcher{std::vector<Zone>()};
  Moment now{0, 1000, 500};
  std::array<uint64_t, 3> counts{};
};

TEST_F(Zones, AVisitIsAnEntryADwellAndAnExit) {
  configure(kSquare + "dwell = 3");
  EXPECT_THAT(walk({50, 150, 200, 200, 200, 200}), ElementsAre("zone-enter ", "zone-dwell 3"));
  EXPECT_THAT(counts, ElementsAre(1, 0, 1));
  EXPECT_THAT(walk({350, 400, 250, 250, NAN, NAN, 250}), ElementsAre("zone-leave 5", "zone-enter "));
  EXPECT_THAT(walk({250, 250}), ElementsAre("zone-dwell 6")) << "time out of sight does not count";
  EXPECT_THAT(walk({NAN, NAN, NAN}), ElementsAre("zone-leave 6"));
  EXPECT_THAT(counts, ElementsAre(2, 2, 0));
}

TEST_F(Zones, JitterAtAnEdgeAndSingleGlitchesDoNotFlicker) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<float> places(200);
  for (float& x : places) x = 96 + random() % 9;
  configure(kSquare);
  EXPECT_THAT(walk(places), ElementsAre("zone-enter "));
  EXPECT_THAT(walk({200, 900, 200, 900, 200}), IsEmpty());
  EXPECT_THAT(walk({900, 900, 900}, 200, true), IsEmpty());
  configure(kGate);
  walk({50});
  EXPECT_THAT(walk(places), IsEmpty());
  EXPECT_THAT(walk({150, 150}), ElementsAre("line-cross in"));
}

TEST_F(Zones, ALineCountsBothWaysButOnlyBetweenItsEnds) {
  configure(kGate);
  EXPECT_THAT(walk({0, 500, 500, 50, 50}), ElementsAre("line-cross in", "line-cross out"));
  EXPECT_THAT(walk({50, 150, 150}, 400), IsEmpty());
  EXPECT_THAT(walk({150, 98, NAN, NAN, NAN}), ElementsAre("line-cross out"));
  EXPECT_THAT(counts, ElementsAre(1, 2, 0));
}

TEST_F(Zones, ShapesAnchorsClassesAndFractionsApply) {
  configure(
      "[[zone]]\nname = 'u'\npoints = [[0,0], [0.1,0], [0.1,0.8], [0.3,0.8], [0.3,0], [0.4,0], [0.4,1], "
      "[0,1]]");
  EXPECT_THAT(walk({200, 200}), IsEmpty());
  EXPECT_THAT(walk({200, 200}, 500), ElementsAre("zone-enter "));
  configure(kSquare + "anchor = 'Left'\nclasses = ['car', 'Person']");
  EXPECT_THAT(walk({110, 110}), IsEmpty());
  EXPECT_THAT(walk({310, 310}), ElementsAre("zone-enter "));
  configure(kSquare + "classes = ['car', 3]");
  EXPECT_THAT(walk({200, 200}), IsEmpty());
  for (const int width : {99, 101}) {
    configure(kSquare);
    now.width = width;
    walk({NAN});
    EXPECT_EQ(watcher.out_of_frame().size(), width == 99 ? 1 : 0);
  }
}

TEST_F(Zones, AFileMayBeSavedAnyUsualWay) {
  configure(
      "\uFEFF\r\n[[zone]]\r\n\r\nname = \"z\" \r\npoints = "
      "[[100,0],[300,0],\r\n[300,500],[100,500],[100,0],]");
  EXPECT_THAT(walk({200, 200}), ElementsAre("zone-enter "));
}

TEST_F(Zones, MistakesAreRefusedWithTheirLine) {
  for (const auto& mistake : std::vector<std::pair<std::string, std::string>>{
           {"", "z.toml has no [[zone]]"},
           {"[zone]\nname = 'z'", "z.toml:1: 'zone' is not a [[zone]]"},
           {"[[zone]]\nname = 'z'", "z.toml:1: a zone needs a name and points"},
           {"[[zone]]\nname = z", "z.toml:2: "},
           {kSquare + kSquare, "z.toml:4: the name 'z' is taken"},
           {kGate + "dwell = 1", "z.toml:4: dwell is unknown; a line has"},
           {kSquare + "margin = nan", "z.toml:4: margin must be a number from 0 to 10"},
           {kSquare + "anchor = 'feet'", "z.toml:4: anchor must be bottom"},
           {kSquare + "units = 'metres'", "z.toml:4: units must be"},
           {kSquare + "units = 'shares'", "z.toml:1: with units = \"shares\", points run from 0 to 1"},
           {"size = [1920]\n" + kSquare, "z.toml:1: size must be a width and a height"},
           {"[[line]]\npoints = [[0, 0], [9, 9], [9, 0], [0, 9]]", "the line crosses itself"},
           {"[[zone]]\npoints = [1, 2]", "z.toml:2: points must be a list of pairs"},
           {"[[zone]]\npoints = [[1, 2], [3, 4]]", "3 to 500 points, not 2"},
           {"[[zone]]\npoints = [[0, 0], [9, 0], [0, 9], [5, 9]]", "edges cross"},
           {"[[line]]\npoints = [[1, 2], [1, 2]]", "two different points"}}) {
    EXPECT_THAT([&] { configure(mistake.first); }, ThrowsMessage<Error>(HasSubstr(mistake.second)));
  }
}

TEST_F(Zones, ALineOfSeveralSegmentsCountsOnceAtItsCornersAndEnds) {
  configure("[[line]]\nname = 'v'\npoints = [[100, 500], [300, 200], [100, 0]]");
  EXPECT_THAT(walk({200, 400, 400, 200, 200}), ElementsAre("line-cross in", "line-cross out"));
  EXPECT_THAT(walk({50, 150, 150}, 500), ElementsAre("line-cross in"));
  configure("[[line]]\nname = 'u'\npoints = [[100, 0], [100, 300], [300, 300], [300, 0]]");
  EXPECT_THAT(walk({50, 200, 200, 400, 400}), ElementsAre("line-cross out", "line-cross in"));
}

TEST_F(Zones, PixelsKeepTheirPlaceAtAnotherSize) {
  configure(kSquare);
  EXPECT_THAT(walk({250, 250}), ElementsAre("zone-enter "));
  now = {now.seconds, 2000, 1000};
  EXPECT_THAT(walk({500, 500, 500}), IsEmpty());
  EXPECT_THAT(watcher.distorted(), IsEmpty());
  for (const std::string& toml :
       {"size = [1000, 500]\n" + kSquare, kSquare + "units = 'Pixels'\nsize = [1000, 500]"}) {
    configure(toml);
    EXPECT_THAT(walk({150, 150}), IsEmpty());
    EXPECT_THAT(walk({500, 500}), ElementsAre("zone-enter "));
  }
  now.height = 1500;
  walk({500});
  EXPECT_THAT(watcher.distorted(), ElementsAre("z"));
}

TEST_F(Zones, TheAnchorIsTheBottomAsThePictureIsShown) {
  using enum Orientation;
  // The stored box runs from 180 to 220 across, and from 100 to 200 down.
  for (const auto& [orientation, x, y] :
       std::vector<std::tuple<Orientation, int, int>>{{upright, 200, 200},
                                                      {mirror, 200, 200},
                                                      {rotate_180, 200, 100},
                                                      {flip, 200, 100},
                                                      {rotate_90, 220, 150},
                                                      {transpose, 220, 150},
                                                      {rotate_270, 180, 150},
                                                      {transverse, 180, 150}}) {
    configure(fmt::format("[[zone]]\nname = 'z'\npoints = [[{0}, {1}], [{2}, {1}], [{2}, {3}], [{0}, {3}]]",
                          x - 5, y - 5, x + 5, y + 5));
    now.orientation = orientation;
    EXPECT_THAT(walk({200, 200}), ElementsAre("zone-enter ")) << static_cast<int>(orientation);
  }
}

TEST_F(Zones, AtALowRateOneSightingInsideIsAVisit) {
  configure(kSquare);
  EXPECT_THAT(walk({20, 200, 380}), ElementsAre("zone-enter ", "zone-leave 1"));
  EXPECT_THAT(walk({200, 380, 380}), IsEmpty());
}

/// The tracker and the zones together, at 10 frames a second.
class Counting : public ::testing::Test {
 protected:
  void configure(const std::string& toml) { watcher = ZoneWatcher(parse_zones(toml, "z.toml")); }

  /// Its feet are at (x, 200).
  static Object thing(const std::string& label, float x) { return {label, 0, 0.9F, {x - 20, 100, 40, 100}}; }

  void show(const std::vector<Object>& objects, int frames = 1, Shift camera = {}) {
    for (int frame = 0; frame < frames; ++frame) {
      FrameResults results{objects};
      now.seconds += 0.1;
      tracker.update(results, now, camera);
      watcher.update(results, now);
      note(results.events);
    }
  }

  void note(const std::vector<ZoneEvent>& news) {
    for (const ZoneEvent& event : news) {
      const std::string count = event.count ? std::to_string(*event.count) : "";
      events.push_back(std::string(trimmed(fmt::format("{} {} {} {}{}{}", event.type, event.zone, event.label,
                                                       event.direction, event.reason, count))));
      last = event;
    }
  }

  std::vector<std::string> take() { return std::exchange(events, {}); }

  Tracker tracker{{}};
  ZoneWatcher watcher{std::vector<Zone>()};
  Moment now{0, 1000, 500};
  std::vector<std::string> events;
  ZoneEvent last;
};

TEST_F(Counting, TheFirstSightingCounts) {
  configure(kGate);
  show({});
  for (int x = 95; x < 200; x += 15) show({thing("car", x)});
  EXPECT_THAT(take(), ElementsAre("line-cross g car in"));
}

TEST_F(Counting, AWrongFirstLabelIsNotCounted) {
  configure(kSquare + "classes = 'truck'\n" + kGate + "classes = 'car'");
  for (int frame = 0; frame < 30; ++frame) show({thing(frame < 5 ? "truck" : "car", 90.0F + 6 * frame)});
  EXPECT_THAT(take(), ElementsAre("line-cross g car in"));
}

TEST_F(Counting, AFaceCountsOnlyWhereItsPersonDoesNot) {
  configure(kGate + "[[line]]\nname = 'faces'\npoints = [[150, 300], [150, 100]]\nclasses = 'face'");
  for (int x = 50; x < 250; x += 8) show({thing("person", x), {"face", 0, 0.9F, {x - 8.0F, 105, 16, 20}}});
  EXPECT_THAT(take(), ElementsAre("line-cross g person in", "line-cross faces face in"));
}

TEST_F(Counting, AVisitLastsAsLongAsItsTrack) {
  configure(kSquare + "dwell = 8");
  show({thing("car", 200)}, 30);
  show({}, 100);
  show({thing("car", 200)}, 30);
  EXPECT_THAT(take(), ElementsAre("zone-enter z car")) << "it has been seen for only 6 s";
  show({thing("car", 200)}, 30);
  show({}, 770);
  EXPECT_THAT(take(), ElementsAre("zone-dwell z car", "zone-leave z car lost"));
  EXPECT_NEAR(last.seconds.value_or(0), 18.9, 0.01);
  EXPECT_NEAR(last.ago, 75, 0.2);
}

TEST_F(Counting, AStatedTimeoutEndsAVisitSooner) {
  configure(kSquare + "timeout = 0.55");
  for (const int hidden : {5, 6}) {
    show({thing("car", 200)}, 30);
    show({}, hidden);
  }
  EXPECT_THAT(take(), ElementsAre("zone-enter z car", "zone-leave z car lost"));
  show({thing("car", 200)}, 2);
  EXPECT_THAT(take(), ElementsAre("zone-enter z car"));
  EXPECT_EQ(last.track, 1U);
}

TEST_F(Counting, WhatStandsStillCrossesNothingWhenItsFeetAreHidden) {
  configure("[[line]]\nname = 'g'\npoints = [[0, 170], [900, 170]]");
  Object standing = thing("person", 200);
  for (const float height : {100, 50, 100}) {
    standing.box.h = height;
    show({standing}, 30);
  }
  EXPECT_THAT(take(), IsEmpty());
}

TEST_F(Counting, TooManyInAZoneRaiseOneEventUntilThereIsRoomAgain) {
  configure(kSquare + "capacity = 1");
  for (int trip = 0; trip < 2; ++trip) {
    for (int step = -20; step < 20; ++step)
      show({thing("person", 130), thing("person", 240.0F + 8 * std::abs(step))});
  }
  std::erase_if(events, [](const std::string& event) { return !event.starts_with("zone-crowded"); });
  EXPECT_THAT(take(), ElementsAre("zone-crowded z person 2", "zone-crowded z person 2"));
}

TEST_F(Counting, AGapOrTheEndClosesVisitsAtTheirLastSighting) {
  configure(kSquare);
  for (const auto ending : {ZoneWatcher::Ending::gap, ZoneWatcher::Ending::end_of_stream}) {
    const bool gap = ending == ZoneWatcher::Ending::gap;
    tracker.reset();
    show({thing("person", 200)}, 21);
    FrameResults results;
    watcher.close(results, now.seconds += 60, ending);
    EXPECT_THAT(gap ? results.closed : results.events, IsEmpty());
    note(gap ? results.events : results.closed);
    EXPECT_THAT(take(), ElementsAre("zone-enter z person",
                                    gap ? "zone-leave z person gap" : "zone-leave z person end"));
    EXPECT_NEAR(last.seconds.value_or(0), 2, 1e-6);
    EXPECT_NEAR(last.ago, 60, 1e-6);
    EXPECT_EQ(results.counts.at(0).inside, gap ? 0 : 1);
  }
}

TEST_F(Counting, AShakingCameraDoesNotHideWhatIsJustInside) {
  configure(kSquare);
  float offset = 0;
  for (int frame = 0; frame < 30; ++frame) {
    const float by = frame == 0 ? 0 : frame % 2 == 1 ? -25 : 25;
    show({thing("car", 104 + (offset += by))}, 1, {by, 0});
  }
  EXPECT_THAT(take(), ElementsAre("zone-enter z car"));
}

TEST_F(Counting, APauseDoesNotCountTowardsDwell) {
  configure(kSquare + "dwell = 3");
  show({thing("person", 200)}, 15);
  now.seconds += 2;
  now.after_pause = true;
  show({thing("person", 200)});
  now.after_pause = false;
  show({thing("person", 200)}, 10);
  EXPECT_THAT(take(), ElementsAre("zone-enter z person"));
}

TEST_F(Counting, OnlyAnObjectsOwnMotionCrossesAnEdge) {
  configure(kSquare + kGate);
  float offset = 0;
  const auto move_camera = [&](float by, float x) {
    show({thing("person", x + (offset += by))}, 1, {by, 0});
  };
  for (int frame = 0; frame < 40; ++frame) move_camera(frame % 8 == 2 ? 40 : frame % 8 == 6 ? -40 : 0, 80);
  EXPECT_THAT(take(), IsEmpty());
  for (int frame = 0; frame < 40; ++frame)
    move_camera(frame % 8 == 2 ? -40 : frame % 8 == 6 ? 40 : 0, 80.0F + 3 * frame);
  EXPECT_THAT(take(), ::testing::UnorderedElementsAre("zone-enter z person", "line-cross g person in"));
  EXPECT_FALSE(watcher.camera_swept_a_line());
  for (int frame = 0; frame < 60; ++frame) move_camera(frame < 30 ? -5 : 0, 200);
  EXPECT_THAT(take(), IsEmpty());
  EXPECT_TRUE(watcher.camera_swept_a_line());
}

}  // namespace
}  // namespace sluice::test
