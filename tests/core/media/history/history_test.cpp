// What is made of a track's findings, and of a stream's last frames.

#include <gtest/gtest.h>

#include <random>

#include "core/media/history/clip_window.hpp"
#include "core/media/history/point_smoother.hpp"
#include "core/media/history/text_vote.hpp"
#include "tests/core/media/test_frame.hpp"

namespace sluice::test {
namespace {

std::string answer(TextVote& vote, const std::string& text, float confidence, int times = 1) {
  Attribute reading;
  for (int i = 0; i < times; ++i) {
    reading = {.kind = Attribute::Kind::text, .text = text, .confidence = confidence};
    vote.settle(reading, 25);
  }
  return reading.text;
}

TEST(TextVote, SharpReadingsOutlastBlurredOnes) {
  TextVote vote;
  EXPECT_EQ(answer(vote, "A8 123", 0.6F, 3), "A8 123");
  EXPECT_EQ(answer(vote, "AB 123", 0.99F, 5), "AB 123");
  EXPECT_EQ(answer(vote, "AB 128", 0.97F), "AB 123");
  EXPECT_EQ(answer(vote, "48 I2", 0.7F, 40), "AB 123");
  EXPECT_EQ(answer(vote, "", 0, 10), "AB 123");
}

TEST(TextVote, FollowsATextThatChanges) {
  TextVote vote;
  answer(vote, "12:01", 0.99F, 500);
  EXPECT_EQ(answer(vote, "12:02", 0.99F, 26), "12:02");
  EXPECT_EQ(answer(vote, "出口", 0.95F), "出口");
  EXPECT_EQ(answer(vote, "停止", 0.95F), "停止");
}

TEST(PointSmoother, CalmsJitterAndKeepsUpWithMovement) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): tests repeat
  std::normal_distribution<float> jitter;
  PointSmoother smoother;
  std::array<float, 2> errors{};
  for (int frame = 0; frame < 200; ++frame) {
    const float x = frame < 150 ? 100 : static_cast<float>(100 + 20 * (frame - 149));
    std::vector<Keypoint> points{{x + jitter(random), 0}, {x + 400, 400}};
    const float raw = points[0].x;
    smoother.smooth(points, frame / 30.0, 1);
    if (frame >= 150) {
      EXPECT_NEAR(points[0].x, x, 12) << "it lags by less than a frame";
    } else {
      errors = {errors[0] + std::abs(raw - x), errors[1] + std::abs(points[0].x - x)};
    }
  }
  EXPECT_LT(errors[1], errors[0] / 2);
  std::vector<Keypoint> earlier{{1, 2}, {3, 4}};
  smoother.smooth(earlier, 0.5, 1);
  EXPECT_EQ(earlier[0].x, 1) << "time went backwards";
}

TEST(ClipWindow, KeepsCopiesOfTheFramesThatItNeeds) {
  for (const PixelFormat& format : pixel_formats()) {
    ClipWindow window(3, 2, false);
    TestFrame image(format, 7, 5, 3);
    const auto pixels = [&](const Frame& frame) {
      return sampled({.height = 5, .width = 7}, {frame, image.whole(), image.whole()});
    };
    std::vector<std::vector<float>> read;
    for (uint32_t number = 0; number < 9; ++number) {
      image.fill_with_noise(number);
      const bool ends = window.add([&] {
        read.push_back(pixels(image.frame));
        return image.frame;
      });
      EXPECT_EQ(ends, number >= 4 && number % 2 == 0);
    }
    ASSERT_EQ(read.size(), 5U);
    for (size_t index = 2; const auto& copy : window.clip())
      EXPECT_EQ(pixels(copy->frame()), read[index++]) << format.name;
  }
}

}  // namespace
}  // namespace sluice::test
