#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/base/error.hpp"
#include "core/media/decoders/heads/planes.hpp"
#include "core/media/results/geometry.hpp"
#include "core/media/results/transform.hpp"
#include "core/media/video/alpha.hpp"
#include "core/media/video/tiles.hpp"
#include "tests/core/media/test_frame.hpp"

namespace sluice::test {
namespace {

using testing::Each;
using testing::ElementsAre;

ops::Sample sized(int width, int height, ops::ChannelOrder order = ops::ChannelOrder::rgb) {
  return {.height = height, .width = width, .order = order};
}

TEST(Sample, ShowsEveryOrientationUpright) {
  // Stored: 1 2 3
  //         4 5 6
  const std::vector<std::tuple<Orientation, int, std::vector<float>>> cases{
      {Orientation::upright, 3, {1, 2, 3, 4, 5, 6}},    {Orientation::rotate_90, 2, {4, 1, 5, 2, 6, 3}},
      {Orientation::rotate_180, 3, {6, 5, 4, 3, 2, 1}}, {Orientation::rotate_270, 2, {3, 6, 2, 5, 1, 4}},
      {Orientation::mirror, 3, {3, 2, 1, 6, 5, 4}},     {Orientation::flip, 3, {4, 5, 6, 1, 2, 3}},
      {Orientation::transpose, 2, {1, 4, 2, 5, 3, 6}},  {Orientation::transverse, 2, {6, 3, 5, 2, 4, 1}}};
  TestFrame image(pixel_format("GRAY8"), 3, 2);
  for (int i = 0; i < 6; ++i) image.set(0, i % 3, i / 3, i + 1);
  for (const auto& [orientation, width, expected] : cases) {
    image.frame.orientation = orientation;
    const Sampling sampling = fit_region(image.frame, image.whole(), Resize::letterbox, width, 6 / width);
    auto pixels = sampled(sized(width, 6 / width, ops::ChannelOrder::grey), sampling);
    for (float& pixel : pixels) pixel = std::round(pixel);
    EXPECT_EQ(pixels, expected) << static_cast<int>(orientation);
  }
}

/// Paints the one pixel of a frame by the formulas of BT.601, BT.709 and BT.2020.
void encode(TestFrame& image, const std::array<double, 3>& rgb) {
  const Frame& frame = image.frame;
  const double y = frame.kr * rgb[0] + (1 - frame.kr - frame.kb) * rgb[1] + frame.kb * rgb[2];
  const std::array signal{y, (rgb[2] - y) / (2 - 2 * frame.kb), (rgb[0] - y) / (2 - 2 * frame.kr)};
  const double steps = 1 << frame.components[0].depth;
  for (int c = 0; c < 3; ++c) {
    const double code = frame.full_range
                            ? (steps - 1) * signal[c] + (c == 0 ? 0 : steps / 2)
                            : (c == 0 ? 219 * signal[c] + 16 : 224 * signal[c] + 128) * steps / 256;
    image.set(c, 0, 0, std::lround(std::min(code, steps - 1)));
  }
}

TEST(Sample, UndoesEachColourMatrixAndRange) {
  for (const PixelFormat& format : pixel_formats()) {
    if (format.model != ColourModel::yuv) continue;
    TestFrame image(format, 1, 1);
    for (const auto& [kr, kb] : {std::pair{0.299F, 0.114F}, {0.2126F, 0.0722F}, {0.2627F, 0.0593F}}) {
      for (int i = 0; i < 128; ++i) {
        image.frame.kr = kr;
        image.frame.kb = kb;
        image.frame.full_range = i >= 64;
        const std::array rgb{(i & 3) / 3.0, (i >> 2 & 3) / 3.0, (i >> 4 & 3) / 3.0};
        encode(image, rgb);
        const auto pixel = sampled(sized(1, 1), {image.frame, image.whole(), image.whole()});
        for (int c = 0; c < 3; ++c)
          ASSERT_NEAR(pixel[c], 255 * rgb[c], 2) << format.name << " " << kr << " " << i;
      }
    }
  }
}

TEST(Sample, PadsOrdersAndNormalisesInTheModelsChannels) {
  const TestFrame image(pixel_format("xBGR"), 1, 1);
  for (int c = 0; c < 3; ++c) image.set(c, 0, 0, 10 * (c + 1));
  const ops::Sample sample{1, 1, 2, ops::ChannelOrder::bgr, {1, 2, 3}, {1, 10, 100}, {7, 8, 9}};
  EXPECT_THAT(sampled(sample, {image.frame, image.whole(), {1, 0, 1, 1}}),
              ElementsAre(6, 60, 600, 29, 180, 700));
}

TEST(Sample, ARegionSeesNothingAroundIt) {
  TestFrame image(pixel_format("RGB"), 9, 7, 5);
  image.fill_with_noise(1);
  for (int c = 0; c < 3; ++c) image.set(c, 3, 5, 77);
  EXPECT_THAT(sampled(sized(4, 4), fit_region(image.frame, {3, 5, 1, 1}, Resize::crop, 4, 4)), Each(77));
  for (const Rect region : {Rect{3, 3, 0, 2}, {9, 0, 4, 4}, {-5, -5, 3, 3}, {2, 2, -1, 3}}) {
    EXPECT_THAT(sampled(sized(4, 4), fit_region(image.frame, region, Resize::letterbox, 4, 4)), Each(0));
  }
}

TEST(Geometry, PlacesThePicture) {
  Frame frame{768, 432};
  const auto target = [&](Resize resize) {
    return fit_region(frame, {0, 0, 768, 432}, resize, 416, 416).target;
  };
  EXPECT_EQ(target(Resize::stretch), (Rect{0, 0, 416, 416}));
  EXPECT_EQ(target(Resize::letterbox_top_left), (Rect{0, 0, 416, 234}));
  EXPECT_EQ(target(Resize::letterbox), (Rect{0, 91, 416, 234}));
  EXPECT_EQ(target(Resize::crop), (Rect{-162, 0, 740, 416}));
  frame.pixel_aspect = 2;
  EXPECT_EQ(target(Resize::letterbox_top_left), (Rect{0, 0, 416, 117}));
  frame.orientation = Orientation::rotate_90;
  EXPECT_EQ(target(Resize::letterbox_top_left), (Rect{0, 0, 117, 416}));
}

TEST(Geometry, RoundsACropAsEachLibraryDoes) {
  const auto target = [](int width, int height, CropRounding rounding, double share,
                         Resize resize = Resize::crop) {
    return fit_region({width, height}, {0, 0, width, height}, resize, 224, 224, share, rounding).target;
  };
  // 256 * 640 / 427 is 383.7, and 383 leaves a margin of 159.
  EXPECT_EQ(target(640, 427, CropRounding::nearest, 0.875), (Rect{-80, -16, 384, 256}));
  EXPECT_EQ(target(640, 427, CropRounding::transformers, 0.875), (Rect{-79, -16, 383, 256}));
  EXPECT_EQ(target(640, 427, CropRounding::torchvision, 0.875), (Rect{-80, -16, 383, 256}));
  EXPECT_EQ(target(480, 640, CropRounding::torchvision, 0.875), (Rect{-16, -58, 256, 341}));
  // 224 / 0.95 is 235.8, and the longer side follows from 235.
  EXPECT_EQ(target(100, 400, CropRounding::torchvision, 0.95), (Rect{-6, -358, 235, 940}));
  EXPECT_EQ(target(640, 427, CropRounding::transformers, 0.875, Resize::stretch_and_crop),
            (Rect{-16, -16, 256, 256}));
}

TEST(Geometry, ClipsRegionsAndKeepsThinOnesVisible) {
  const Frame frame{4000, 3};
  EXPECT_EQ(fit_region(frame, {-3, 1, 10, INT32_MAX}, Resize::stretch, 8, 8).source, (Rect{0, 1, 7, 2}));
  EXPECT_EQ(fit_region(frame, {0, 0, 4000, 3}, Resize::letterbox, 8, 8).target, (Rect{0, 3, 8, 1}));
}

TEST(Geometry, ClipsBoxesToTheRegion) {
  const Sampling sampling = fit_region({200, 100}, {20, 10, 100, 50}, Resize::letterbox, 50, 50);
  const auto stored = [&](Edges edges) {
    const Box box = to_stored(edges, sampling);
    return std::array{box.x, box.y, box.w, box.h};
  };
  EXPECT_THAT(stored({-1e30F, -9, 99, 1e30F}), ElementsAre(20, 10, 100, 50));
  EXPECT_THAT(stored({10, 0, 20, 5}), ElementsAre(40, 10, 20, 0));
}

/// The box of the bright pixels: what a perfect model would report.
Edges find_marker(const std::vector<float>& pixels, int width) {
  Edges edges{1e9, 1e9, -1, -1};
  for (int i = 0; i < std::ssize(pixels); ++i) {
    if (pixels[i] < 128) continue;
    const auto [y, x] = std::div(i, width);
    edges = {std::min<float>(edges.left, x), std::min<float>(edges.top, y),
             std::max<float>(edges.right, x + 1), std::max<float>(edges.bottom, y + 1)};
  }
  return edges;
}

void expect_marker_found(const TestFrame& image, const Rect& marker, Resize resize, int width, int height) {
  const Sampling sampling = fit_region(image.frame, image.whole(), resize, width, height);
  const Box seen = to_stored(Edges{0, 0, static_cast<float>(width), static_cast<float>(height)}, sampling);
  const Box box = to_stored(
      find_marker(sampled(sized(width, height, ops::ChannelOrder::grey), sampling), width), sampling);
  const PictureMap map = picture_map(sampling);
  const double pixel_x = 1.0 * map.x.source_size / map.x.target_size;
  const double pixel_y = 1.0 * map.y.source_size / map.y.target_size;
  EXPECT_NEAR(box.x, std::max<float>(marker.x, seen.x), pixel_x);
  EXPECT_NEAR(box.y, std::max<float>(marker.y, seen.y), pixel_y);
  EXPECT_NEAR(box.x + box.w, std::min<float>(marker.x + marker.width, seen.x + seen.w), pixel_x);
  EXPECT_NEAR(box.y + box.h, std::min<float>(marker.y + marker.height, seen.y + seen.h), pixel_y);
}

TEST(Geometry, AMarkerOnAnyEdgeOrCornerComesBackWithinOneModelPixel) {
  for (const auto& [width, height] : {std::pair{61, 47}, {45, 63}}) {
    for (int place = 0; place < 9; ++place) {
      const int side_x = width * 2 / 5;
      const int side_y = height * 2 / 5;
      const Rect marker{place % 3 * (width - side_x) / 2, place / 3 * (height - side_y) / 2, side_x, side_y};
      TestFrame image(pixel_format("GRAY8"), width, height);
      for (int i = 0; i < side_x * side_y; ++i)
        image.set(0, marker.x + i % side_x, marker.y + i / side_x, 255);
      for (int i = 0; i < 8 * 4 * 2 * 2; ++i) {
        SCOPED_TRACE(testing::Message() << width << " wide, place " << place << ", case " << i);
        image.frame.orientation = static_cast<Orientation>(i % 8);
        image.frame.pixel_aspect = (i & 32) != 0 ? 1.25F : 1;
        expect_marker_found(image, marker, static_cast<Resize>(i / 8 % 4), 32, (i & 64) != 0 ? 24 : 32);
      }
    }
  }
}

TEST(Geometry, ACropMayKeepLessAndALineOfTextFillsTheHeight) {
  const Frame frame{400, 100};
  EXPECT_EQ(fit_region(frame, {0, 0, 200, 100}, Resize::crop, 224, 224, 0.875).target,
            (Rect{-144, -16, 512, 256}));
  EXPECT_EQ(fit_region(frame, {0, 0, 200, 100}, Resize::fit_height, 100, 32).target, (Rect{0, 0, 64, 32}));
  EXPECT_EQ(fit_region(frame, {0, 0, 400, 100}, Resize::fit_height, 100, 32).target, (Rect{0, 0, 100, 32}));
}

/// Every orientation under every way of resizing, for a 48x32 model.
std::vector<Sampling> samplings_of(TestFrame& image) {
  std::vector<Sampling> all;
  for (int orientation = 0; orientation < 8; ++orientation) {
    image.frame.orientation = static_cast<Orientation>(orientation);
    for (const Resize resize :
         {Resize::stretch, Resize::crop, Resize::letterbox, Resize::letterbox_top_left}) {
      all.push_back(fit_region(image.frame, {6, 4, 120, 96}, resize, 48, 32));
    }
  }
  return all;
}

TEST(Geometry, AMaskLiesOnThePixelsThatTheModelSaw) {
  TestFrame image(pixel_format("GRAY8"), 130, 104);
  const auto level = [](double x, double y) { return x / 2 + y * 1.5; };
  for (int i = 0; i < 130 * 104; ++i) {
    image.set(0, i % 130, i / 130,
              static_cast<int>(std::lround(level(i % 130 + 0.5, std::floor(i / 130.0) + 0.5))));
  }
  for (const Sampling& sampling : samplings_of(image)) {
    const std::vector<float> plane = sampled(sized(48, 32, ops::ChannelOrder::grey), sampling);
    const MaskGrid grid({46, 30, 36, 44}, sampling, {48, 32, 48, 32}, 2);
    const Rect reach = grid.reach();
    const Mask mask = grid.bilinear([&](int column, int row) {
      EXPECT_EQ(clipped({column - reach.x, row - reach.y, 1, 1}, {reach.width, reach.height}).width, 1);
      EXPECT_TRUE(row >= reach.y && row < reach.y + reach.height);
      return plane[row * 48 + column];
    });
    ASSERT_GT(std::min(mask.columns, mask.rows), 16);
    for (int row = 0; row < mask.rows; ++row) {
      for (int column = 0; column < mask.columns; ++column) {
        ASSERT_NEAR((*mask.cells)[row * mask.columns + column],
                    level(46 + (column + 0.5) * 36 / mask.columns, 30 + (row + 0.5) * 44 / mask.rows), 1.6);
      }
    }
  }
}

TEST(Geometry, ARotatedBoxKeepsTheMiddlesOfItsEnds) {
  TestFrame image(pixel_format("GRAY8"), 130, 104);
  for (const Sampling& sampling : samplings_of(image)) {
    const RotatedBox box = to_stored(Edges::around(14, 15, 10, 4), 0.5F, sampling);
    const Keypoint end = to_stored(Keypoint{14 + 5 * std::cos(0.5F), 15 + 5 * std::sin(0.5F)}, sampling);
    const auto [a, b, c, d] = corners_of(box);
    const auto miss = [&](const Keypoint& one, const Keypoint& other) {
      return std::hypot((one.x + other.x) / 2 - end.x, (one.y + other.y) / 2 - end.y);
    };
    EXPECT_LT(std::min(miss(b, c), miss(a, d)), 1e-3);
    EXPECT_LE(std::abs(box.degrees), 90);
  }
}

TEST(Alpha, IsTheHighestOfTheMasksAndOtherwiseClear) {
  std::vector<uint8_t> pixels(2 * 7, 9);
  const std::vector<Mask> masks{{{-2, 0, 6, 5}, 3, 1, share<uint8_t>({255, 0, 200})},
                                {{3, 0, 2, 1}, 1, 1, share<uint8_t>({70})}};
  paint_alpha(masks, {pixels.data() + 1, 14, 2, 6, 1});
  EXPECT_THAT(pixels, ElementsAre(9, 64, 9, 50, 9, 150, 9, 200, 9, 70, 9, 0, 9, 9));
}

TEST(Tiles, OverlapAndCoverTheRegion) {
  Frame frame{1920, 1080};
  EXPECT_THAT(Tiling::parse(" 2X1", 0.5).views(frame, {10, 20, 300, 100}, 64, 64),
              ElementsAre(Rect{10, 20, 200, 100}, Rect{110, 20, 200, 100}, Rect{10, 20, 300, 100}));
  EXPECT_EQ(Tiling::parse("3", 0.2).views(frame, {0, 0, 1920, 1080}, 64, 64).size(), 10);
  EXPECT_EQ(Tiling::parse("auto", 0.2).views(frame, {0, 0, 1920, 1080}, 600, 600).size(), 4 * 2 + 1);
  EXPECT_THAT(Tiling::parse("auto", 0.2).views(frame, {0, 0, 700, 300}, 640, 640),
              ElementsAre(Rect{0, 0, 700, 300}));
  EXPECT_THAT(Tiling::parse("16", 0.2).views(frame, {5, 5, 1, 1}, 64, 64), ElementsAre(Rect{5, 5, 1, 1}));
  frame.orientation = Orientation::rotate_90;
  EXPECT_EQ(Tiling::parse("2x1", 0.5).views(frame, {0, 0, 100, 300}, 64, 64)[1], (Rect{0, 100, 100, 200}));
  for (const char* bad : {"0", "17x1", "2x", "x2", "2x2x2", "-1", "2.5", "many", "99999999999"}) {
    EXPECT_THROW(Tiling::parse(bad, 0.2), Error) << bad;
  }
}

TEST(Tiles, EachObjectComesOutOnceAndWholeWhereverTheSeamsFall) {
  std::mt19937 random(4);  // NOLINT(bugprone-random-generator-seed)
  const auto between = [&](int least, int most) {
    return least + static_cast<int>(random() % (most - least + 1));
  };
  for (int scene = 0; scene < 200; ++scene) {
    // Side by side, and up to several tiles long.
    std::vector<Rect> truth;
    for (int x = between(0, 30); x < 760; x += truth.back().width + between(0, 9)) {
      const int y = between(0, 580);
      truth.push_back({x, y, std::min(between(8, 250), 800 - x), between(8, 600 - y)});
    }
    std::vector<TileView> views;
    for (const Rect& area :
         Tiling{between(2, 6), between(1, 6)}.views({800, 600}, {0, 0, 800, 600}, 64, 64)) {
      const bool is_whole = area.width == 800;
      views.push_back({area});
      for (const Rect& object : truth) {
        Rect part = clipped({object.x - area.x, object.y - area.y, object.width, object.height},
                            {area.width, area.height});
        if (part.width * part.height == 0 || (is_whole && between(0, 1) == 0)) continue;
        part = {part.x + area.x, part.y + area.y, part.width, part.height};
        views.back().objects.push_back(
            {.confidence = static_cast<float>(between(30, 99)) / 100, .box = box_of(part)});
      }
    }
    std::vector<Object> merged = merge_views(views);
    EXPECT_TRUE(std::ranges::is_sorted(merged, std::greater{}, &Object::confidence));
    std::ranges::sort(merged, {}, [](const Object& object) { return object.box.x; });
    ASSERT_EQ(merged.size(), truth.size()) << "scene " << scene;
    for (size_t i = 0; i < truth.size(); ++i) {
      ASSERT_GE(merged[i].box.w * merged[i].box.h, 0.979 * truth[i].width * truth[i].height)
          << "scene " << scene;
      ASSERT_LE(merged[i].box.w, truth[i].width);
    }
  }
}

TEST(Tiles, AScrapAtASeamGoesButASmallObjectInFrontStays) {
  const Object whole{.confidence = 0.9F, .box = {10, 5, 30, 40}};
  const Object piece{.confidence = 0.5F, .box = {30, 5, 10, 40}};
  const Object scrap{.confidence = 0.4F, .box = {30, 10, 4, 10}};
  const Object in_front{.confidence = 0.3F, .box = {12, 30, 5, 10}};
  std::vector<TileView> views{
      {{0, 0, 70, 50}, {whole, in_front}}, {{30, 0, 70, 50}, {piece, scrap}}, {{0, 0, 100, 50}}};
  const std::vector<Object> merged = merge_views(views);
  ASSERT_EQ(merged.size(), 2);
  EXPECT_EQ(merged[1].confidence, 0.3F);
}

TEST(Tiles, WhatOneViewToldApartStaysApart) {
  const Object one{.confidence = 0.9F, .box = {40, 10, 20, 20}};
  const Object behind{.confidence = 0.8F, .box = {43, 10, 20, 20}};
  const Object other_class{.label_id = 1, .confidence = 0.7F, .box = one.box};
  std::vector<TileView> views{
      {{0, 0, 70, 50}, {one, behind}}, {{30, 0, 70, 50}, {one, behind}}, {{0, 0, 100, 50}, {other_class}}};
  EXPECT_EQ(merge_views(views).size(), 3);
}

}  // namespace
}  // namespace sluice::test
