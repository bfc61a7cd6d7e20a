// The parts of a transform: tiles, storing pixels, and maps that follow their picture.

#include <gtest/gtest.h>

#include <random>

#include "core/frame/store.hpp"
#include "core/media/transform/tile_axis.hpp"
#include "core/media/video/reframing.hpp"
#include "tests/core/media/test_frame.hpp"

namespace sluice::test {
namespace {

TEST(TileAxis, KeepsEachPixelOnceWithItsSurroundings) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat
  const auto pick = [&](int least, int most) { return std::uniform_int_distribution(least, most)(random); };
  for (int round = 0; round < 3000; ++round) {
    const int size = pick(1, 2000);
    const int largest = pick(10, 400);
    const int overlap = pick(0, largest / 4);
    const int tile = round % 2 == 0 ? largest : even_tile(size, largest, overlap);
    SCOPED_TRACE(testing::Message() << size << " in " << tile << " by " << overlap);
    const std::vector<TileSpan> spans = cut_axis(size, tile, overlap);
    ASSERT_EQ(spans.size(), cut_axis(size, largest, overlap).size());
    int done = 0;
    for (const auto& [start, begin, end] : spans) {
      ASSERT_TRUE(begin == done && begin % 2 == 0 && end >= begin);
      ASSERT_TRUE(start == 0 || begin - start >= overlap);
      ASSERT_TRUE(start + tile >= size || start + tile - end >= overlap);
      ASSERT_LE(start + tile, std::max(size, tile));
      done = end;
    }
    ASSERT_EQ(done, size);
  }
}

TEST(StorePixels, IsUndoneBySampling) {
  for (const char* name : {"RGB", "I420", "NV12", "GRAY8"}) {
    for (const int width : {1, 2, 15, 67, 1031}) {
      for (const int stride : {1, 3}) {
        SCOPED_TRACE(testing::Message() << name << " " << width << " " << stride);
        constexpr int kHeight = 5;
        TestFrame image(pixel_format(name), width, kHeight);
        image.frame.kr = width % 2 == 0 ? 0.2126F : 0.299F;
        // Colours change only from one pair of pixels to the next, as subsampled chroma does.
        const auto level = [&](int x, int y, int c) {
          return static_cast<float>(
              40 + (x / 2 * 7 + y / 2 * 31) * (image.frame.model == ColourModel::grey ? 1 : c + 1) % 150 +
              x % 2 + 3 * (y % 2));
        };
        const int plane = stride == 1 ? width * kHeight : 1;
        std::vector<float> values(size_t{3} * width * kHeight);
        for (int i = 0; i < std::ssize(values); ++i)
          values[i % 3 * plane + i / 3 * stride] = level(i / 3 % width, i / 3 / width, i % 3) / 255;
        const FloatPixels pixels{{values.data(), &values[plane], &values[size_t{2} * plane]},
                                 ptrdiff_t{width} * stride,
                                 stride,
                                 {{{255, 0, 0, 0}, {0, 255, 0, 0}, {0, 0, 255, 0}}}};
        ASSERT_TRUE(store_pixels(pixels, image.frame, image.whole()));
        const std::vector<float> back =
            sampled({.height = kHeight, .width = width}, {image.frame, image.whole(), image.whole()});
        for (int i = 0; i < std::ssize(back); ++i)
          ASSERT_NEAR(back[i], level(i / 3 % width, i / 3 / width, i % 3), 1.7) << i;
        values.back() = INFINITY;
        EXPECT_FALSE(store_pixels(pixels, image.frame, image.whole()));
      }
    }
  }
}

TEST(DenseMap, TurnsAndGrowsWithItsPicture) {
  FrameResults results;
  // Only the top left cell moves, to the right.
  results.maps = {{"flow", {0, 0, 30, 20}, 3, 2, 2, share<float>({5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0})}};
  EXPECT_EQ(results.maps[0].median_in({0, 0, 12, 12}), (std::vector<float>{5, 0}));
  Reframing{{0, 0, 30, 20}, {0, 0, 40, 60}, {0, 0, 40, 60}, Orientation::rotate_90}.apply(results);
  EXPECT_EQ(
      results.maps[0].to_json(),
      R"({"x":0.0,"y":0.0,"w":40.0,"h":60.0,"columns":2,"rows":3,"channels":2,"values":[0,0,0,10,0,0,0,0,0,0,0,0]})");
}

}  // namespace
}  // namespace sluice::test
