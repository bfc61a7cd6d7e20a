// Most models are trained and published with OpenCV's resize, so it is the sampler's oracle.

#include <gtest/gtest.h>

#include <opencv2/imgproc.hpp>

#include "core/media/results/geometry.hpp"
#include "tests/core/media/test_frame.hpp"

namespace sluice::test {
namespace {

double largest_difference(const TestFrame& image, Rect region, const cv::Mat& rgb, cv::Size size,
                          ops::Filter filter = ops::Filter::bilinear, int flag = cv::INTER_LINEAR) {
  cv::Mat expected;
  rgb(cv::Rect(region.x, region.y, region.width, region.height)).convertTo(expected, CV_32F);
  cv::resize(expected.clone(), expected, size, 0, 0, flag);
  expected = cv::min(cv::max(expected, cv::Scalar::all(0)), cv::Scalar::all(255));
  auto pixels = sampled({.height = size.height, .width = size.width, .filter = filter},
                        fit_region(image.frame, region, Resize::stretch, size.width, size.height));
  return cv::norm(expected, cv::Mat(size, CV_32FC3, pixels.data()), cv::NORM_INF);
}

TEST(Sample, ResizesAsOpenCvDoes) {
  cv::RNG random(7);
  for (int i = 0; i < 50; ++i) {
    TestFrame image(pixel_format("RGB"), 90, 70);
    image.fill_with_noise(i);
    const Rect region{random.uniform(0, 30), random.uniform(0, 30), random.uniform(1, 60),
                      random.uniform(1, 40)};
    const cv::Size size(random.uniform(1, 64), random.uniform(1, 64));
    EXPECT_LT(largest_difference(image, region, cv::Mat(70, 90, CV_8UC3, image.planes[0].data()), size), 0.01)
        << i;
  }
}

TEST(Sample, AreaAndBicubicAreOpenCvsWhetherReducingOrEnlarging) {
  cv::RNG random(8);
  for (int i = 0; i < 120; ++i) {
    TestFrame image(pixel_format("RGB"), 90, 70);
    image.fill_with_noise(i);
    const cv::Mat rgb(70, 90, CV_8UC3, image.planes[0].data());
    const Rect region{random.uniform(0, 30), random.uniform(0, 30), random.uniform(1, 60),
                      random.uniform(1, 40)};
    const cv::Size size(random.uniform(1, 40), random.uniform(1, 30));
    EXPECT_LT(largest_difference(image, region, rgb, size, ops::Filter::area, cv::INTER_AREA), 0.01) << i;
    EXPECT_LT(largest_difference(image, region, rgb, size, ops::Filter::bicubic, cv::INTER_CUBIC), 0.01) << i;
  }
}

TEST(Sample, ReadsNv12AsOpenCvDoes) {
  TestFrame image(pixel_format("NV12"), 64, 48);
  cv::Mat luma(48, 64, CV_8UC1, image.planes[0].data());
  cv::Mat chroma(24, 32, CV_8UC2, image.planes[1].data());
  // Colours that need no clamping, which OpenCV does before resizing and Sluice after.
  cv::RNG random(7);
  random.fill(luma, cv::RNG::UNIFORM, 80, 170);
  random.fill(chroma, cv::RNG::UNIFORM, 98, 158);
  cv::Mat rgb;
  cv::cvtColorTwoPlane(luma, chroma, rgb, cv::COLOR_YUV2RGB_NV12);
  EXPECT_LT(largest_difference(image, {3, 5, 57, 41}, rgb, {37, 50}), 1);
}

}  // namespace
}  // namespace sluice::test
