// The assignment solver, the tracker and its clock.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <set>

#include "core/media/tracking/assignment.hpp"
#include "core/media/tracking/stream_clock.hpp"
#include "core/media/tracking/track_report.hpp"
#include "core/media/tracking/tracker.hpp"

namespace sluice::test {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

double best_by_search(std::span<const Pairing> offers, unsigned rows, unsigned columns) {
  if (offers.empty()) return 0;
  const double without = best_by_search(offers.subspan(1), rows, columns);
  const unsigned row = 1U << offers[0].row;
  const unsigned column = 1U << offers[0].column;
  if ((rows & row) != 0 || (columns & column) != 0) return without;
  return std::max(without,
                  offers[0].affinity + best_by_search(offers.subspan(1), rows | row, columns | column));
}

TEST(Assignment, EqualsExhaustiveSearch) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<Pairing> offers;
    for (size_t cell = 0; cell < 30; ++cell) {
      if (random() % 3 != 0)
        offers.push_back({cell / 5, cell % 5, 1.0 + random() % (trial % 2 == 0 ? 3 : 1000)});
    }
    double total = 0;
    std::array<int, 11> uses{};
    for (const Pairing& pair : hungarian(offers)) {
      total += pair.affinity;
      ASSERT_EQ(uses[pair.row]++ + uses[6 + pair.column]++, 0);
    }
    ASSERT_EQ(total, best_by_search(offers, 0, 0));
  }
}

Object person(float x, float confidence = 0.9F) { return {"person", 0, confidence, {x, 100, 40, 100}}; }

Object car(float x, float width = 100) { return {"car", 2, 0.9F, {x, 300, width, 50}}; }

Object called(Object object, const std::string& label, int id, float confidence = 0.8F) {
  object.label = label;
  object.label_id = id;
  object.confidence = confidence;
  return object;
}

Object looking(Object object, std::vector<float> look) {
  object.attributes = {{.name = kEmbedding, .kind = Attribute::Kind::vector, .values = std::move(look)}};
  return object;
}

class Tracking : public ::testing::Test {
 protected:
  std::vector<Object> step(FrameResults results) {
    now.seconds += interval;
    tracker.update(results, now, std::exchange(camera, {}));
    report = results.tracks;
    return results.objects;
  }
  std::vector<Object> skip() { return step({.inferred = false}); }

  std::vector<uint64_t> ids(std::vector<Object> objects) {
    std::vector<uint64_t> found;
    for (const Object& object : step({std::move(objects)})) found.push_back(object.track);
    return found;
  }

  void wait(int frames) {
    for (int frame = 0; frame < frames; ++frame) ASSERT_THAT(ids({}), IsEmpty());
  }

  Tracker tracker{{}};
  Moment now{0, 1000, 500};
  double interval = 0.1;
  Shift camera;
  std::shared_ptr<const TrackReport> report;
};

TEST_F(Tracking, PeopleWhoPassEachOtherKeepTheirIds) {
  for (int x = 0; x <= 400; x += 10) ASSERT_THAT(ids({person(x), person(403 - x)}), ElementsAre(1, 2)) << x;
}

TEST_F(Tracking, AnIdNeedsTwoDetectionsInARowAndAConfidentOne) {
  wait(1);
  EXPECT_THAT(ids({person(0), person(200, 0.3F), person(400)}), ElementsAre(0, 0, 0));
  EXPECT_THAT(ids({person(0, 0.1F), person(200, 0.3F)}), ElementsAre(1, 0));
  EXPECT_THAT(ids({person(0, 0.1F), person(200), person(400)}), ElementsAre(1, 2, 0));
}

TEST_F(Tracking, AHiddenTrackIsFoundAlongItsPathUntilItIsTooOld) {
  for (int frame = 0; frame < 10; ++frame) ids({person(10 * frame)});
  wait(15);
  EXPECT_THAT(ids({person(90), person(250)}), ElementsAre(0, 1));
  wait(21);
  ids({person(470)});
  EXPECT_THAT(ids({person(480)}), ElementsAre(2));
}

TEST_F(Tracking, ABoxThatMovesItsOwnWidthEachFrameIsFollowed) {
  for (int x = 0; x < 900; x += 40) {
    ASSERT_THAT(ids({person(x)}), ElementsAre(1)) << x;
    skip();
  }
}

TEST_F(Tracking, SkippedFramesGetPredictedBoxesWithTheirChildren) {
  for (int frame = 0; frame < 30; ++frame) {
    Object seen = person(6 * frame);
    seen.children = {{"face", 0, 1, {seen.box.x + 10, 100, 20, 20}, {{seen.box.x + 15, 110}}}};
    const std::vector<Object> out = frame % 3 == 0 ? step({{seen}}) : skip();
    ASSERT_EQ(out.size(), 1U);
    EXPECT_EQ(out[0].track, 1U);
    EXPECT_EQ(out[0].predicted, frame % 3 != 0);
    if (frame < 3) continue;
    EXPECT_NEAR(out[0].box.x, seen.box.x, 1);
    EXPECT_NEAR(out[0].children.at(0).keypoints.at(0).x, seen.box.x + 15, 1);
  }
  wait(1);
  EXPECT_THAT(skip(), IsEmpty());
}

TEST_F(Tracking, CoastingReportsAMissedTrackInsideTheFrame) {
  tracker = Tracker({.coast = 0.25});
  for (int x = 900; x <= 960; x += 10) ids({person(x)});
  const Object carried = step({}).at(0);
  EXPECT_TRUE(carried.predicted);
  EXPECT_NEAR(carried.box.x, 970, 1);
  EXPECT_EQ(carried.box.x + carried.box.w, 1000);
  EXPECT_THAT(ids({}), ElementsAre(1));
  wait(1);
}

TEST_F(Tracking, EmbeddingsOutweighPlaceAndFindATrackAnywhere) {
  ids({looking(person(0), {2, 0}), looking(person(10), {0, 3})});
  EXPECT_THAT(ids({looking(person(0), {0, 1}), looking(person(10), {1, 0})}), ElementsAre(2, 1));
  wait(3);
  EXPECT_THAT(ids({looking(person(800), {0.1F, 1}), looking(person(10), {-1, 0})}), ElementsAre(2, 0));
}

TEST_F(Tracking, ALabelMayChangeOnlyOnTheSpot) {
  ids({person(0), person(200)});
  EXPECT_THAT(ids({{"statue", 1, 1, {2, 100, 40, 100}}, {"statue", 1, 1, {215, 100, 40, 100}}}),
              ElementsAre(1, 0));
}

TEST_F(Tracking, OneThingUnderTwoLabelsIsOneTrack) {
  const Object dog{"dog", 1, 0.5F, {1, 100, 40, 100}};
  EXPECT_THAT(ids({person(0), dog}), ElementsAre(1));
  EXPECT_THAT(ids({person(0), dog}), ElementsAre(1));
}

TEST_F(Tracking, TracksOutlastANewSizeButNotAReset) {
  ids({person(600)});
  now.width = 500;
  const Object half{"person", 0, 1, {300, 100, 20, 100}};
  EXPECT_THAT(ids({half}), ElementsAre(1));
  tracker.reset();
  EXPECT_THAT(ids({half}), ElementsAre(2));
}

TEST_F(Tracking, BrokenBoxesGetNoTrack) {
  EXPECT_THAT(ids({person(NAN), {"person", 0, 1, {5, 5, 0, 9}}, looking(person(0), {NAN})}),
              ElementsAre(0, 0, 1));
  EXPECT_THAT(ids({looking(person(0), {0})}), ElementsAre(1));
}

TEST_F(Tracking, EachStagesObjectsAreCarriedOverTheFramesThatItSkips) {
  for (int frame = 0; frame < 12; ++frame) {
    if (frame == 9) now.width = 2000;
    const float scale = static_cast<float>(now.width) / 1000;
    FrameResults results{{car(20 * scale, 100 * scale)}};
    results.objects[0].stage = results.add_stage({"cars"});
    const int second = results.add_stage({"people", frame % 2 == 0});
    if (frame >= 4 && frame % 2 == 0) {
      results.objects.push_back(
          {.label = "person", .confidence = 1, .box = {600 * scale, 100, 40 * scale, 100}, .stage = second});
    }
    const std::vector<Object> out = step(results);
    ASSERT_EQ(out.size(), frame < 4 ? 1 : 2) << frame;
    if (frame < 4) continue;
    EXPECT_THAT(std::tuple(out[1].track, out[1].predicted, out[1].stage),
                FieldsAre(frame < 6 ? 0 : 2, frame % 2 == 1, 1));
    EXPECT_NEAR(out[1].box.x, 600 * scale, 0.1);
    EXPECT_NEAR(out[1].box.w, 40 * scale, 0.1);
  }
}

TEST_F(Tracking, AnObjectKeepsTheBoxOfAStageThatSkips) {
  for (int frame = 0; frame < 9; ++frame) {
    FrameResults results{{car(100), called(car(102), "van", 0)}};
    results.objects[0].stage = results.add_stage({"cars"});
    results.objects[1].stage = results.add_stage({"vans", frame % 3 == 0});
    if (frame % 3 != 0) results.objects.pop_back();
    const std::vector<Object> out = step(results);
    ASSERT_EQ(out.size(), 1U);
    ASSERT_EQ(out[0].detections.size(), 2U);
    EXPECT_THAT(std::tuple(out[0].detections[1].label, out[0].detections[1].box.x), FieldsAre("van", 102));
  }
}

TEST_F(Tracking, MergingKeepsChildrenAttributesAndTheDetectorsOwnBoxes) {
  Object truck = called(car(105), "truck", 7);
  truck.children = {{"plate"}};
  truck.attributes = {{.name = "colour", .text = "white"}};
  const std::vector<Object> out = step({{truck, car(100), called(car(110), "car", 5, 0.7F), car(400)}});
  ASSERT_EQ(out.size(), 2U);
  EXPECT_THAT(std::tuple(out[0].label, out[0].box.x, out[0].track), FieldsAre("car", 100, 1));
  EXPECT_EQ(out[0].children.at(0).label, "plate");
  EXPECT_EQ(out[0].attributes.at(0).text, "white");
  std::set<std::pair<int, float>> own;
  for (const Detection& one : out[0].detections) own.emplace(one.label_id, one.box.x);
  EXPECT_THAT(own, ElementsAre(FieldsAre(2, 100), FieldsAre(5, 110), FieldsAre(7, 105)));
  EXPECT_THAT(out[1].detections, IsEmpty());
}

TEST_F(Tracking, ARiderAndABicycleStayTwoAndSoDoVehiclesThatPass) {
  EXPECT_THAT(ids({person(0), called(person(2), "Bicycle", 1)}), ElementsAre(1, 2));
  tracker.reset();
  for (int x = 100; x < 500; x += 10)
    ASSERT_THAT(ids({car(x), called(car(600 - x), "truck", 7)}), ElementsAre(3, 4)) << x;
}

TEST_F(Tracking, TheLabelIsAVoteAndTheDetectorsOwnIsKept) {
  std::string voted;
  int x = 100;
  for (const char given : std::string("tcccccccctttcc")) {
    x += 8;
    const Object out = step({{given == 'c' ? car(x) : called(car(x), "truck", 7)}}).at(0);
    EXPECT_EQ(out.track, 1U);
    EXPECT_EQ(out.label_id, out.label == "car" ? 2 : 7);
    EXPECT_EQ((out.detections.empty() ? out.label : out.detections[0].label)[0], given);
    voted += out.label[0];
  }
  EXPECT_EQ(voted, "tccccccccccccc");
}

TEST_F(Tracking, WhatStandsStillIsRememberedInItsPlace) {
  for (int frame = 0; frame < 30; ++frame) ids({car(400)});
  // A van wipes it out from the left, and later uncovers it from the left.
  for (int hidden = 10; hidden < 100; hidden += 10)
    ASSERT_THAT(ids({car(400 + hidden, 100 - hidden)}), ElementsAre(1));
  wait(250);
  for (int shown = 10; shown <= 100; shown += 10)
    ASSERT_THAT(ids({car(400, shown)}), ElementsAre(1)) << shown;
  wait(760);
  EXPECT_THAT(report->tracks, IsEmpty());
}

TEST_F(Tracking, AFalseBoxOnAHiddenObjectIsNotTakenForIt) {
  for (int frame = 0; frame < 30; ++frame) ids({car(400)});
  wait(10);
  EXPECT_THAT(ids({{"dog", 16, 0.3F, {465, 310, 40, 36}}}), ElementsAre(0));
  wait(100);
  EXPECT_THAT(ids({car(400)}), ElementsAre(1));
}

TEST_F(Tracking, OneWhoComesInCloseToTheCameraKeepsTheIdOverAMiss) {
  const auto rising = [](float x, float width, float height) {
    return Object{"person", 0, 0.6F, {x, 500 - height, width, height}};
  };
  wait(1);
  ids({rising(198, 94, 36)});
  EXPECT_THAT(ids({rising(212, 120, 104)}), ElementsAre(1));
  wait(1);
  EXPECT_THAT(ids({rising(233, 213, 180)}), ElementsAre(1));
  EXPECT_THAT(ids({rising(250, 223, 211)}), ElementsAre(1));
}

TEST_F(Tracking, AnIdOutlastsAStopOutOfSightAndASuddenTurn) {
  for (int x = 0; x <= 300; x += 20) ids({person(x)});
  wait(15);
  for (int x = 300; x <= 600; x += 30) ASSERT_THAT(ids({person(x)}), ElementsAre(1)) << x;
  for (int x = 570; x >= 300; x -= 30) ASSERT_THAT(ids({person(x)}), ElementsAre(1)) << x;
}

TEST_F(Tracking, OneWhoLeavesByTheEdgeIsNotRemembered) {
  for (int frame = 0; frame < 50; ++frame) ids({car(900)});
  for (int x = 910; x < 1000; x += 10) ASSERT_THAT(ids({car(x, 1000 - x)}), ElementsAre(1));
  wait(7);
  EXPECT_THAT(report->tracks, IsEmpty());
}

TEST_F(Tracking, ACarThatGoesBehindAWallComesOutWithItsId) {
  constexpr float kWall = 400;
  constexpr float kWallEnd = 620;
  for (int at = 100; at < 800; at += 10) {
    const auto x = static_cast<float>(at);
    const float left = x < kWall ? x : std::max(x, kWallEnd);
    const float right = x < kWall ? std::min(x + 100, kWall) : x + 100;
    if (right > left) {
      ASSERT_THAT(ids({car(left, right - left)}), ElementsAre(1)) << x;
    } else {
      wait(1);
    }
  }
}

TEST_F(Tracking, ALoneObjectIsLinkedOverSeveralLengths) {
  for (const double seconds : {0.5, 0.2, 1.0 / 30}) {
    for (const int stride : {45, 80, 160}) {
      tracker = Tracker({});
      interval = seconds;
      wait(1);
      size_t credited = 0;
      for (int frame = 0; frame < 6; ++frame) {
        const Object out = step({{{"ball", 0, 0.9F, {50.0F + stride * frame, 200, 40, 40}}}}).at(0);
        EXPECT_TRUE(out.track == 1 || (frame < 2 && out.track == 0)) << seconds << " " << stride;
        credited += out.track + out.earlier.size();
      }
      EXPECT_EQ(credited, 6U);
    }
  }
}

TEST_F(Tracking, AStrayBoxIsNotCreditedToWhatComesNext) {
  interval = 0.2;
  wait(1);
  ids({{"umbrella", 25, 0.3F, {340, 470, 150, 30}}});
  wait(2);
  ids({{"car", 2, 0.7F, {120, 0, 140, 270}}});
  const Object out = step({{{"car", 2, 0.7F, {118, 0, 142, 300}}}}).at(0);
  ASSERT_EQ(out.earlier.size(), 1U);
  EXPECT_EQ(out.earlier[0].label, "car");
}

TEST_F(Tracking, BoxesThatFlickerHereAndThereGetNoTrackAndAreNoticed) {
  wait(1);
  for (int frame = 0; frame < 16; ++frame) {
    EXPECT_EQ(step({{{"ball", 0, 0.9F, {50.0F + 170 * (frame * 2 % 5), 50.0F + 190 * (frame % 3), 20, 20}}}})
                  .at(0)
                  .track,
              0U);
    EXPECT_TRUE(frame >= 8 || !tracker.is_failing_to_link());
  }
  EXPECT_TRUE(tracker.is_failing_to_link());
}

TEST_F(Tracking, TheCamerasShiftIsAllowedFor) {
  // Neighbours stand 50 apart, so each jolt puts one where the other was.
  float offset = 0;
  for (const float jolt : {0, 0, 0, 50, -50, 50, 50, -100}) {
    offset += camera.x = jolt;
    ASSERT_THAT(ids({person(200 + offset), person(250 + offset), person(300 + offset)}),
                ElementsAre(1, 2, 3));
  }
}

TEST_F(Tracking, AHeapOfAnySizeIsTrackedUpToTheLimit) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Object> heap;
  for (size_t i = 0; i < Tracker::kMaxObjects + 100; ++i)
    heap.push_back(person(100 + random() % 20, i < 100 ? 0.5F : 0.9F));
  for (int frame = 0; frame < 2; ++frame) {
    const std::vector<uint64_t> found = ids(heap);
    EXPECT_EQ(std::set(found.begin(), found.begin() + 100), std::set<uint64_t>{0});
    EXPECT_EQ(std::set(found.begin() + 100, found.end()).size(), Tracker::kMaxObjects);
    EXPECT_EQ(std::ranges::max(found), Tracker::kMaxObjects);
  }
  EXPECT_EQ(skip().size(), heap.size()) << "a skipped frame must still be blurred";
}

std::string jumps(const std::vector<double>& stamps, std::optional<double> nominal) {
  StreamClock clock;
  std::string found;
  for (const double stamp : stamps) found += clock.advance(stamp, nominal) ? 'J' : '.';
  return found;
}

TEST(StreamClock, AShortGapIsAPauseButNoJump) {
  StreamClock clock;
  for (const double stamp : {0.0, 0.1, 0.2, 2.2, 2.3}) {
    EXPECT_FALSE(clock.advance(stamp, 0.1));
    EXPECT_EQ(clock.after_pause(), stamp == 2.2);
  }
}

TEST(StreamClock, AJumpIsLongForItsStream) {
  EXPECT_EQ(jumps({0, 0.1, 0.2, 2.2, 2.3, 6, 6.1, 6.2, 0, 0.1}, 0.1), ".....J..J.");
  EXPECT_EQ(jumps({0, 3600, 3600.1}, 0.1), ".J.");
  EXPECT_EQ(jumps({0, 10, 20, 40, 50, 500}, std::nullopt), ".....J");
  // A camera that states a rate which it does not keep.
  EXPECT_EQ(jumps({0, 5, 10, 15, 20}, 0.04), ".JJ..");
}

}  // namespace
}  // namespace sluice::test
