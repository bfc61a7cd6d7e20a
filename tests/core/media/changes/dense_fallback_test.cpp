#include "core/media/changes/dense_fallback.hpp"

#include <gtest/gtest.h>

#include <algorithm>

namespace sluice::test {
namespace {

constexpr int kSide = 5;  // less than a thumbnail

/// A stream whose picture flickers, or does not.
class Stream {
 public:
  /// Gives the pictures that ran dense.
  int play(int pictures, bool moves, double cost) {
    const Sampling picture{{kSide, kSide, ColourModel::grey, {{{pixels_.data(), kSide}}}},
                           {0, 0, kSide, kSide}};
    int dense = 0;
    for (; pictures > 0; --pictures) {
      if (moves) std::ranges::fill(pixels_, 100 - pixels_[0]);
      if (fallback_.runs_dense(picture)) {
        ++dense;
      } else {
        fallback_.record_cost(cost);
      }
    }
    return dense;
  }

 private:
  std::vector<uint8_t> pixels_ = std::vector<uint8_t>(size_t{kSide} * kSide);
  DenseFallback fallback_;
};

TEST(DenseFallback, ShortBurstsAreSatOut) {
  Stream stream;
  for (int burst = 0; burst < 50; ++burst) {
    ASSERT_EQ(stream.play(6, true, 1.3), 0);
    ASSERT_EQ(stream.play(6, false, 0.2), 0);
  }
}

TEST(DenseFallback, LongMotionRunsDenseUntilItEnds) {
  for (const int pictures : {300, 377, 1000, 5000}) {
    Stream stream;
    EXPECT_GT(stream.play(pictures, true, 1.3), 0.95 * pictures);
    EXPECT_LT(stream.play(300, false, 0.2), 25);
  }
}

TEST(DenseFallback, ADearSceneThatLooksCalmIsSeldomTried) { EXPECT_GT(Stream().play(1000, false, 1.3), 880); }

}  // namespace
}  // namespace sluice::test
