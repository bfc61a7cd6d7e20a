#include "elements/drawing/placement.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace sluice::drawing {
namespace {

using Request = Placement::Request;

const cv::Size kPicture(640, 360);
const cv::Size kCaption(60, 14);

TEST(Placement, CaptionsAreApartInsideThePictureAndAtTheirBoxes) {
  const cv::Rect whole({}, kPicture);
  for (const int count : {2, 10, 60, 3000}) {
    std::mt19937 random(count);
    const auto between = [&](int least, int most) {
      return std::uniform_int_distribution(least, most)(random);
    };
    std::vector<Request> requests(2, {kCaption});
    for (int index = 0; index < count; ++index) {
      const cv::Rect box{between(-20, 630), between(-20, 350), between(30, 120), between(30, 120)};
      requests.push_back({cv::Size{between(20, 150), between(13, 20)}, box,
                          static_cast<uint64_t>(index % 2 == 0 ? 0 : index)});
    }
    Placement placement;
    for (int frame = 0; frame < (count < 100 ? 60 : 2); ++frame) {
      std::vector<cv::Rect> shown;
      const std::vector<cv::Rect> areas = placement.place(requests, kPicture);
      for (size_t index = 0; index < areas.size(); ++index) {
        const cv::Rect& area = areas[index];
        std::optional<cv::Rect>& box = requests[index].box;
        if (area.empty()) continue;
        ASSERT_EQ(area.size(), requests[index].size);
        ASSERT_EQ(area & whole, area);
        for (const cv::Rect& other : shown) ASSERT_TRUE((area & other).empty()) << area << other;
        shown.push_back(area);
        if (!box) continue;
        ASSERT_FALSE(((area - cv::Point(1, 1) + cv::Size(2, 2)) & *box).empty()) << area << *box;
        const cv::Rect moved = *box + cv::Point{between(-3, 3), between(-3, 3)};
        if (!(moved & whole).empty()) box = moved;
      }
      ASSERT_GE(std::ssize(shown), 2 + std::min(count - count / 5, 40))
          << "few are left out, short of a crowd";
    }
  }
}

TEST(Placement, JitterAndAChangeOfOrderMoveNoCaption) {
  for (const uint64_t tracked : {0, 1}) {
    Placement placement;
    for (int frame = 0; frame < 24; ++frame) {
      // On odd frames there is just room for both captions on top.
      std::vector<Request> requests{{kCaption, cv::Rect(100, 100, 70, 90), tracked},
                                    {kCaption, cv::Rect(159 + frame % 2, 100, 70, 90), 2 * tracked}};
      const size_t left = frame % 3 == 2 ? 1 : 0;
      std::swap(requests[0], requests[left]);
      const std::vector<cv::Rect> areas = placement.place(requests, kPicture);
      EXPECT_EQ(areas[left].tl(), cv::Point(100, 86)) << frame;
      EXPECT_EQ(areas[1 - left].tl(), cv::Point(159 + frame % 2, 100)) << frame;
    }
  }
}

TEST(Placement, ACaptionThatGaveWayGoesBackOnTop) {
  Placement placement;
  const Request second{kCaption, cv::Rect(110, 100, 70, 90), 2};
  ASSERT_EQ(
      placement.place(std::vector<Request>{{kCaption, cv::Rect(100, 100, 70, 90), 1}, second}, kPicture)[1].y,
      100);
  for (int frame = 0; frame < 25; ++frame) placement.place({&second, 1}, kPicture);
  EXPECT_EQ(placement.place({&second, 1}, kPicture)[0].y, 86);
}

}  // namespace
}  // namespace sluice::drawing
