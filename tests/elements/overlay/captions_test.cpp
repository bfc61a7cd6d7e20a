#include <fmt/core.h>

#include <future>
#include <opencv2/imgproc.hpp>

#include "tests/elements/fixtures.hpp"

namespace sluice::gst {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr Box kBox{20, 60, 100, 40};

/// The objects' captions on black, as BGR.
cv::Mat drawn(const Harness& harness, const Video& video, std::vector<Object> objects) {
  harness.set_video(video);
  BufferPtr in = video.frame({});
  set_results(in.get(), {std::move(objects)});
  const std::vector<uint32_t> colours = video.colours(harness.process(std::move(in)).get());
  cv::Mat picture;
  cv::cvtColor(cv::Mat(video.info.height, video.info.width, CV_8UC4, const_cast<uint32_t*>(colours.data())),
               picture, cv::COLOR_BGRA2BGR);
  return picture;
}

cv::Rect bounds_of(const cv::Mat& picture) {
  cv::Mat grey;
  cv::cvtColor(picture, grey, cv::COLOR_BGR2GRAY);
  return cv::boundingRect(grey > 20);
}

bool same(const cv::Mat& one, const cv::Mat& other) {
  return one.size == other.size && cv::norm(one, other) == 0;
}

class Captions : public ::testing::Test {
 protected:
  cv::Mat caption(const std::string& label, const Video& video = {640, 360}, uint64_t track = 0) {
    const cv::Mat picture = drawn(harness_, video, {{.label = label, .box = kBox, .track = track}});
    return picture(bounds_of(picture));
  }

  Harness harness_{"sluiceoverlay draw=captions"};
};

TEST_F(Captions, EveryScriptIsDrawnAndOnlyAMissingCharacterWarns) {
  for (const auto& [one, other] : {std::pair{"café", "cafe"},
                                   {"自転車", "自動車"},
                                   {"سيارة", "طيارة"},
                                   {"חתול", "חתוך"},
                                   {"बिल्ली", "दिल्ली"},
                                   {"🐈", "🐕"}})
    EXPECT_FALSE(same(caption(one), caption(other))) << one;
  EXPECT_THAT(harness_.messages(GST_MESSAGE_WARNING), IsEmpty());
  for (const char* unassigned : {"odd \U00050000", "other \U00050001"}) caption(unassigned);
  EXPECT_THAT(harness_.messages(GST_MESSAGE_WARNING), ElementsAre(HasSubstr("odd")));
}

TEST_F(Captions, EmojiKeepTheirColours) {
  for (const GstVideoFormat format :
       {GST_VIDEO_FORMAT_RGB, GST_VIDEO_FORMAT_NV12, GST_VIDEO_FORMAT_P010_10LE}) {
    cv::Mat red;
    cv::inRange(caption("🔴", {640, 480, format}), cv::Scalar(0, 0, 180), cv::Scalar(100, 100, 255), red);
    EXPECT_GT(cv::countNonZero(red), 80);
  }
}

TEST_F(Captions, ALabelIsOnlyText) {
  EXPECT_GT(caption("<b>a</b>&amp;").cols, caption("a&").cols + 40);
  EXPECT_TRUE(same(caption("a\nb\u2029c\td"), caption("a b c d")));
  EXPECT_TRUE(same(caption({"a\xff\0b", 4}), caption("a\uFFFD\uFFFDb")));
}

TEST_F(Captions, NoLabelReordersTheTracksNumber) {
  const auto ending = [&](const std::string& label) {
    const cv::Mat whole = caption(label, {640, 360}, 1234);
    return whole(cv::Rect(whole.cols - 28, whole.rows - 13, 28, 13));
  };
  const std::string right_to_left{'\xE2', '\x80', '\xAE'};  // U+202E, the override
  const std::string isolate_end{'\xE2', '\x81', '\xA9'};    // U+2069
  for (const std::string& label :
       {std::string("חתול"), right_to_left + "cat", isolate_end + right_to_left + "cat"})
    EXPECT_TRUE(same(ending(label), ending("cat"))) << label;
}

TEST_F(Captions, AHugeLabelIsCutAndStaysInTheFrame) {
  EXPECT_TRUE(same(caption(std::string(1'000'000, 'i')), caption(std::string(49, 'i'))));
  std::string heap = "a";
  for (int accent = 0; accent < 1000; ++accent) heap += "\u0301";
  EXPECT_LE(caption(heap).rows, 2 * caption("a").rows);
  const cv::Mat cut = caption(std::string(48, 'W'), {160, 120});
  const cv::Mat brief = caption("W", {160, 120});
  EXPECT_GT(cut.cols, 120);
  EXPECT_TRUE(same(cut.colRange(cut.cols - 15, cut.cols), brief.colRange(brief.cols - 15, brief.cols)))
      << "the confidence is lost";
}

TEST_F(Captions, TextIsSmoothAndGrowsWithThePicture) {
  EXPECT_GE(caption("person", {160, 120}).rows, 12);
  const cv::Mat large = caption("person", {1280, 720});
  EXPECT_NEAR(large.cols, 2 * caption("person", {640, 360}).cols, large.cols / 8.0);
  cv::Mat edges;
  cv::inRange(large, cv::Scalar(0, 60, 0), cv::Scalar(255, 180, 255), edges);
  EXPECT_GT(cv::countNonZero(edges), 100);
}

TEST(CaptionShape, PixelsThatAreNotSquareDoNotDistortIt) {
  const auto stored_size = [](const char* tag, int pixel_width, int pixel_height) {
    const Harness harness(
        fmt::format("taginject tags=image-orientation={} ! sluiceoverlay draw=captions", tag));
    Video video(480 / pixel_width, 480 / pixel_height);
    video.info.par_n = pixel_width;
    video.info.par_d = pixel_height;
    const cv::Size size = bounds_of(drawn(harness, video, {{.label = "a long bicycle", .box = kBox}})).size();
    return cv::Size2d(size.width * pixel_width, size.height * pixel_height);
  };
  for (const char* tag : {"rotate-0", "rotate-90"}) {
    const double square = stored_size(tag, 1, 1).aspectRatio();
    EXPECT_NEAR(stored_size(tag, 2, 1).aspectRatio() / square, 1, 0.15) << tag;
    EXPECT_NEAR(stored_size(tag, 1, 2).aspectRatio() / square, 1, 0.15) << tag;
  }
}

TEST_F(Captions, TwoOnOneBoxAreBothWhole) {
  const cv::Mat both =
      drawn(harness_, {640, 360}, {{.label = "cat", .box = kBox}, {.label = "dog", .box = kBox}});
  const cv::Mat cat = caption("cat");
  const cv::Mat dog = caption("dog");
  EXPECT_TRUE(same(both(cv::Rect({20, 60 - cat.rows}, cat.size())), cat));
  EXPECT_TRUE(same(both(cv::Rect({20, 60}, dog.size())), dog));
}

TEST(CaptionThreads, OverlaysOfSeveralSizesDrawAtOnceWhatEachDrawsAlone) {
  const auto film = [](int height) {
    const Harness harness("sluiceoverlay");
    std::vector<cv::Mat> pictures;
    for (const char* label : {"cat", "猫", "قطة", "बिल्ली", "🐈", "cat"})
      pictures.push_back(drawn(harness, {400, height}, {{.label = label, .box = kBox}}));
    return pictures;
  };
  const std::vector<int> heights{120, 120, 360, 400};
  film(16);  // GStreamer's types are first made on one thread
  std::vector<std::future<std::vector<cv::Mat>>> films;
  for (const int height : heights) films.push_back(std::async(std::launch::async, film, height));
  for (size_t index = 0; index < heights.size(); ++index)
    EXPECT_TRUE(std::ranges::equal(films[index].get(), film(heights[index]), same));
}

}  // namespace
}  // namespace sluice::gst
