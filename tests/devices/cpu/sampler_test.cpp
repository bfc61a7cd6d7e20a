#include "devices/cpu/kernels/sampler.hpp"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <random>

#include "core/media/results/geometry.hpp"
#include "tests/core/media/test_frame.hpp"

namespace sluice::test {
namespace {

constexpr float kUntouched = -12345;
constexpr int kLastFilter = static_cast<int>(last_value(ops::Filter{}));

class CpuSampler : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  int pick(int least, int most) { return std::uniform_int_distribution(least, most)(random_); }

  /// Planar or interleaved, with gaps that must stay untouched.
  SampleTarget random_strides(const ops::Sample& sample) {
    if (pick(0, 3) == 0) return {nullptr, 1, 4 * sample.width + pick(0, 3), 4};
    const ptrdiff_t row = sample.width + pick(0, 3);
    return {nullptr, row * sample.height + pick(0, 3), row, 1};
  }

  void expect_plain_result(const ops::Sample& sample, const Sampling& sampling) {
    SampleTarget target = random_strides(sample);
    const int first = pick(0, 1) * pick(0, static_cast<int>(sample.height));
    const Interval rows{first, sample.height - pick(0, 1) * pick(0, static_cast<int>(sample.height) - first)};
    std::vector<float> expected(4 * (sample.width + 3) * (sample.height + 1), kUntouched);
    std::vector<float> whole = expected;
    std::vector<float> banded = expected;
    target.data = expected.data();
    sluice::sample_frame(sample, sampling, target, rows);
    target.data = whole.data();
    cpu::sample_frame(sample, sampling, target, rows);
    target.data = banded.data();
    const int64_t middle = (rows.begin + rows.end) / 2;
    cpu::sample_frame(sample, sampling, target, {middle, rows.end});
    cpu::sample_frame(sample, sampling, target, {rows.begin, middle});

    ASSERT_TRUE(matches_plain(sample.filter, whole, expected));
    ASSERT_TRUE(banded == whole);
  }

  std::mt19937 random_{5};  // NOLINT(bugprone-random-generator-seed)
};

TEST_P(CpuSampler, MatchesThePlainSamplerOnRandomFormatsAndGeometry) {
  for (int i = 0; i < 1500 && !HasFailure(); ++i) {
    const PixelFormat& format = pixel_formats()[i % pixel_formats().size()];
    SCOPED_TRACE(testing::Message() << format.name << ", case " << i);
    const int largest = pick(0, 4) == 0 ? 3 : 160;
    const int width = pick(1, largest);
    const int height = pick(1, largest);
    TestFrame image(format, width, height, pick(0, 1) * pick(1, 9));
    image.fill_with_noise(i);
    image.frame.orientation = static_cast<Orientation>(pick(0, 7));
    image.frame.full_range = pick(0, 1) == 1;
    image.frame.pixel_aspect = pick(0, 3) == 0 ? 1.5F : 1;
    const ops::Sample sample{1,
                             pick(1, 40),
                             pick(1, 50),
                             static_cast<ops::ChannelOrder>(pick(0, 2)),
                             {10, 20, 30},
                             {1, 0.5F, 0.25F},
                             {114, 0, 255},
                             static_cast<ops::Filter>(pick(0, kLastFilter))};
    const Rect part{pick(-3, width), pick(-3, height), pick(0, width), pick(0, height)};
    expect_plain_result(sample, fit_region(image.frame, pick(0, 1) == 0 ? part : image.whole(),
                                           static_cast<Resize>(pick(0, 3)), static_cast<int>(sample.width),
                                           static_cast<int>(sample.height)));
  }
}

TEST_P(CpuSampler, MatchesItOnWarps) {
  for (int i = 0; i < 600 && !HasFailure(); ++i) {
    const PixelFormat& format = pixel_formats()[i % pixel_formats().size()];
    SCOPED_TRACE(testing::Message() << format.name << ", case " << i);
    const int largest = pick(0, 4) == 0 ? 3 : 60;
    TestFrame image(format, pick(1, largest), pick(1, largest), pick(0, 1) * pick(1, 9));
    image.fill_with_noise(i);
    const ops::Sample sample{1,
                             pick(1, 40),
                             pick(1, 50),
                             static_cast<ops::ChannelOrder>(pick(0, 2)),
                             {10, 20, 30},
                             {1, 0.5F, 0.25F},
                             {114, 0, 255}};
    Sampling warped{image.frame,
                    clipped({pick(-9, 9), pick(-9, 9), pick(0, 90), pick(0, 90)}, image.frame),
                    {0, 0, pick(1, 50), 40}};
    warped.warp = random_warp(warped.source, [&](int least, int most) { return pick(least, most); });
    expect_plain_result(sample, warped);
  }
}

TEST_P(CpuSampler, MatchesItAcrossTheStripsOfWidePictures) {
  for (const auto& [from, to] : {std::pair{7680, 3}, {7680, 416}, {2049, 1100}, {300, 1100}}) {
    TestFrame image(pixel_format("NV12"), from, 5);
    image.fill_with_noise(from);
    for (int orientation = 0; orientation < 8; ++orientation) {
      SCOPED_TRACE(testing::Message() << from << " to " << to << ", orientation " << orientation);
      image.frame.orientation = static_cast<Orientation>(orientation);
      const Rect target = turn_of(image.frame.orientation).swap_axes ? Rect{0, 0, 2, to} : Rect{0, 0, to, 2};
      for (int filter = 0; filter <= kLastFilter; ++filter) {
        expect_plain_result(
            {.height = target.height, .width = target.width, .filter = static_cast<ops::Filter>(filter)},
            {image.frame, image.whole(), target});
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, CpuSampler, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

}  // namespace
}  // namespace sluice::test
