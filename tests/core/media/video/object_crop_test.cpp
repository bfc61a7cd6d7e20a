// An object's crop with its surroundings, and the way back from it.

#include <gtest/gtest.h>

#include <random>

#include "core/frame/sample.hpp"
#include "core/media/records/record.hpp"
#include "core/media/results/geometry.hpp"
#include "core/media/video/reframing.hpp"

namespace sluice::test {
namespace {

TEST(ObjectCrop, IsCentredAndUndistortedAtAnyEdgeAndTurn) {
  std::mt19937 random(18);  // NOLINT(bugprone-random-generator-seed): tests repeat
  const auto uniform = [&](float least, float most) {
    return std::uniform_real_distribution(least, most)(random);
  };
  for (int round = 0; round < 800; ++round) {
    SCOPED_TRACE(round);
    Frame frame{640, 360};
    frame.orientation = static_cast<Orientation>(round % 8);
    frame.pixel_aspect = round % 3 == 0 ? 1.5F : 1;
    const Box box = intersection({uniform(-40, 600), uniform(-40, 320), uniform(50, 500), uniform(50, 400)},
                                 {0, 0, 640, 360});
    const Sampling crop = fit_around(frame, box, 1.25, Resize::letterbox, 192, 256);
    const Rect inside = clipped(crop.source, frame);
    ASSERT_EQ(std::pair(inside.width, inside.height), std::pair(crop.source.width, crop.source.height));

    // The shown size of one pixel of the model, in the heights of stored pixels.
    const bool turned = turn_of(frame.orientation).swap_axes;
    const float pixel = 1.25F * std::max(box.w * frame.pixel_aspect / (turned ? 256.0F : 192.0F),
                                         box.h / (turned ? 192.0F : 256.0F));
    const float across = pixel / frame.pixel_aspect;
    const Box unit{box.x + box.w / 2, box.y + box.h / 2, across, pixel};
    const Keypoint middle = to_stored(Keypoint{96, 128, 1, 10}, crop);
    EXPECT_NEAR(middle.x, unit.x, 0.51 * across);
    EXPECT_NEAR(middle.y, unit.y, 0.51 * pixel);
    EXPECT_NEAR(middle.z.value_or(0), 10 * (turned ? pixel : across), 0.2 * pixel);
    // A step to the right in the model's input is one to the right in the upright picture.
    const Keypoint from = point_in(unit, 0, 0, frame.orientation);
    const Keypoint to = point_in(unit, 1, 0, frame.orientation);
    const Keypoint next = to_stored(Keypoint{97, 128}, crop);
    EXPECT_NEAR(next.x - middle.x, to.x - from.x, 0.02 * pixel);
    EXPECT_NEAR(next.y - middle.y, to.y - from.y, 0.02 * pixel);
  }
}

TEST(ObjectCrop, StretchKeepsTheBoxsProportions) {
  const Sampling crop = fit_around({100, 100}, {0, 40, 20, 10}, 2, Resize::stretch, 80, 80);
  const auto corners = [](const Rect& rect) { return std::tuple(rect.x, rect.y, rect.width, rect.height); };
  EXPECT_EQ(corners(crop.source), std::tuple(0, 35, 30, 20));
  EXPECT_EQ(corners(crop.target), std::tuple(20, 0, 60, 80));
}

TEST(Depth, GrowsWithThePictureAndIsRecorded) {
  for (int turn = 0; turn < 8; ++turn) {
    FrameResults results{.objects = {{.box = {0, 0, 50, 50}, .keypoints = {{10, 20, 0.5F, -3}}}}};
    const Reframing reframing{.from = {0, 0, 100, 100},
                              .to = {0, 0, 200, 200},
                              .place = {0, 0, 200, 200},
                              .turn = static_cast<Orientation>(turn)};
    reframing.apply(results);
    const std::string line = to_json_line(Record{}, results);
    EXPECT_NE(line.find(R"(.0,"z":-6.0,"confidence":0.5}])"), std::string::npos) << line;
  }
}

}  // namespace
}  // namespace sluice::test
