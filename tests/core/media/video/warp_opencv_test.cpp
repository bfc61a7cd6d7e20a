// Warps, and the rectangles of blobs, against OpenCV.

#include <gtest/gtest.h>

#include <opencv2/imgproc.hpp>

#include "core/media/decoders/blobs.hpp"
#include "core/media/results/transform.hpp"
#include "tests/core/media/test_frame.hpp"

namespace sluice::test {
namespace {

TEST(Warp, IsOpenCvsWarpOfBytes) {
  cv::RNG random(22);
  TestFrame image(pixel_format("RGB"), 90, 70);
  image.fill_with_noise(1);
  const cv::Mat pixels(70, 90, CV_8UC3, image.planes[0].data());
  const ops::Sample sample{.height = 32, .width = 48, .pad_level = {10, 20, 30}};
  for (int round = 0; round < 40; ++round) {
    Quadrilateral corners{{{5, 5}, {85, 5}, {85, 65}, {5, 65}}};
    std::ranges::rotate(corners, corners.begin() + round % 4);
    std::vector<cv::Point2f> theirs;
    for (Position& corner : corners) {
      theirs.emplace_back(corner.x + random.uniform(-15.0, 15.0), corner.y + random.uniform(-15.0, 15.0));
      corner = {theirs.back().x, theirs.back().y};
    }
    const bool repeats = round % 3 == 0;
    cv::Mat expected;
    cv::warpPerspective(
        pixels, expected,
        cv::getPerspectiveTransform(theirs, std::vector<cv::Point2f>{{0, 0}, {48, 0}, {48, 32}, {0, 32}}),
        {48, 32}, cv::INTER_LINEAR, repeats ? cv::BORDER_REPLICATE : cv::BORDER_CONSTANT, {10, 20, 30});
    const Warp warp{Homography::onto(corners) * Homography::scaling(1.0 / 48, 1.0 / 32), repeats, true};
    const std::vector<float> ours = sampled(
        sample, {.frame = image.frame, .source = image.whole(), .target = {0, 0, 48, 32}, .warp = warp});
    int differences = 0;
    for (size_t i = 0; i < ours.size(); ++i)
      differences += ours[i] != static_cast<float>(expected.data[i]) ? 1 : 0;
    EXPECT_LE(differences, 9) << "round " << round;
  }
}

TEST(Blobs, HaveOpenCvsRectanglesAndMeans) {
  cv::RNG random(7);
  for (int round = 0; round < 30; ++round) {
    cv::Mat scores = cv::Mat::zeros(120, 160, CV_32F);
    for (int stroke = 0; stroke < 6; ++stroke) {
      const cv::Point start(random.uniform(2, 150), random.uniform(2, 110));
      cv::line(scores, start, start + cv::Point(random.uniform(-40, 40), random.uniform(-40, 40)),
               random.uniform(0.4, 1.0), random.uniform(1, 9));
    }
    cv::Mat corners;
    cv::copyMakeBorder(scores > 0.3, corners, 0, 1, 0, 1, cv::BORDER_CONSTANT, 0);
    cv::dilate(corners, corners, cv::Mat::ones(2, 2, CV_8U));
    cv::Mat groups;
    const int count = cv::connectedComponents(corners, groups);
    const ScorePlane plane{{scores.ptr<float>(), scores.total()}, scores.cols, scores.rows};
    const auto hulls = blob_hulls(plane, 0.3F);
    ASSERT_EQ(std::ssize(hulls), count - 1);
    for (const std::vector<Position>& hull : hulls) {
      std::vector<cv::Point> members;
      cv::findNonZero(groups == groups.at<int>(static_cast<int>(hull[0].y), static_cast<int>(hull[0].x)),
                      members);
      const RotatedBox ours = least_rectangle(hull);
      EXPECT_NEAR(ours.w * ours.h, cv::minAreaRect(members).size.area(), 0.1);
      std::vector<cv::Point2f> outline;
      for (const Keypoint& corner : corners_of(ours)) outline.emplace_back(corner.x, corner.y);
      for (const cv::Point& member : members) ASSERT_GT(cv::pointPolygonTest(outline, member, true), -0.01);
      // Grown a little, since at 45 degrees the middles of whole rows of cells lie on its edges.
      const RotatedBox grown{ours.centre_x, ours.centre_y, ours.w + 0.13F, ours.h + 0.13F, ours.degrees};
      outline.clear();
      for (const Keypoint& corner : corners_of(grown)) outline.emplace_back(corner.x, corner.y);
      cv::Mat inside(scores.size(), CV_8U);
      inside.forEach<uint8_t>([&](uint8_t& cell, const int* at) {
        cell = cv::pointPolygonTest(outline, cv::Point2d(at[1] + 0.5, at[0] + 0.5), false) > 0 ? 1 : 0;
      });
      EXPECT_NEAR(mean_within(plane, grown), cv::mean(scores, inside)[0], 0.002);
    }
  }
}

}  // namespace
}  // namespace sluice::test
