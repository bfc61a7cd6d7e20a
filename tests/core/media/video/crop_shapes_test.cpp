// The shapes of [crop], and the way back from them.

#include <gmock/gmock.h>

#include "core/frame/sample.hpp"
#include "core/media/results/reading_order.hpp"
#include "core/media/results/transform.hpp"
#include "core/media/video/object_crop.hpp"
#include "core/media/video/reframing.hpp"
#include "tests/core/media/recipe_fixture.hpp"

namespace sluice::test {
namespace {

using testing::HasSubstr;

const Frame kFrame{400, 300};

class CropShapes : public RecipeTest {
 protected:
  Recipe describe(const std::string& crop, const std::string& rest = "[classify]\ndecoder = \"values\"") {
    if (model_.signature.outputs.empty()) declare({1, 3, 50, 100}, {floats("out", {1, 4})});
    return find(write("crop.toml", fmt::format("[crop]\n{}\n{}", crop, rest)));
  }

  static ObjectView view(const Recipe& recipe, const Object& object, const Frame& frame = kFrame) {
    return crop_object(recipe.input, 100, frame, object);
  }

  /// Where the model's top left, top right and bottom right corners lie.
  static void expect_corners(const ObjectView& seen, const std::array<Keypoint, 3>& expected) {
    const Sampling picture = seen.picture.value_or(Sampling{});
    const auto right = static_cast<float>(picture.target.width);
    for (size_t index = 0; const Keypoint& corner : {Keypoint{0, 0}, {right, 0}, {right, 50}}) {
      EXPECT_NEAR(to_stored(corner, picture).x, expected[index].x, 0.01) << index << seen.problem;
      EXPECT_NEAR(to_stored(corner, picture).y, expected[index].y, 0.01) << index;
      ++index;
    }
  }
};

TEST_F(CropShapes, ASquareIsTurnedByTwoKeypointsAndShiftedAlongThem) {
  const Recipe recipe = describe(
      "shape = 'square'\nscale = 2\nshift = [0, -0.5]\nkeypoints = 2\naxis = [0, 1]\naxis-points = 'up'");
  const Object palm{.box = {180, 140, 40, 20}, .keypoints = {{190, 150}, {210, 150}}};
  expect_corners(view(recipe, palm), {{{250, 110}, {250, 190}, {170, 190}}});
  const ObjectView without_points = view(recipe, {.box = palm.box});
  EXPECT_FALSE(without_points.picture);
  EXPECT_EQ(without_points.problem, "");
}

TEST_F(CropShapes, ACircleIsWidenedToTheInput) {
  const Recipe recipe = describe(
      "shape = 'circle'\nkeypoints = 2\naxis = [0, 1]\naxis-points = 'up'\n[input]\nresize = 'letterbox'");
  expect_corners(view(recipe, {.keypoints = {{200, 310}, {200, 280}}}),
                 {{{140, 280}, {260, 280}, {260, 340}}});
}

TEST_F(CropShapes, AQuadrilateralsCornersMayComeInAnyOrder) {
  const Recipe recipe = describe("shape = 'quadrilateral'");
  const std::array<Keypoint, 4> corners{{{100, 100}, {220, 80}, {230, 150}, {105, 140}}};
  std::array<size_t, 4> order{0, 1, 2, 3};
  do {
    Object plate;
    for (const size_t index : order) plate.keypoints.push_back(corners[index]);
    expect_corners(view(recipe, plate), {corners[0], corners[1], corners[2]});
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(CropShapes, ALineIsTurnedByItsAngleAndShownBothWaysInDoubt) {
  const Recipe recipe =
      describe("shape = 'rotated'\nturn-attribute = 'angle'\n[input]\nresize = 'fit-height'");
  Object line{.rotated = RotatedBox{200, 150, 40, 60, 0}};
  expect_corners(view(recipe, line), {{{220, 120}, {220, 180}, {180, 180}}});
  EXPECT_EQ(view(recipe, line).picture.value_or(Sampling{}).target.width, 75);
  line.attributes = {{.name = "angle", .text = "180", .confidence = 0.95F}};
  expect_corners(view(recipe, line), {{{180, 180}, {180, 120}, {220, 120}}});
  EXPECT_TRUE(view(recipe, line).alternatives.empty());
  line.attributes[0].confidence = 0.6F;
  expect_corners({view(recipe, line).alternatives.at(0)}, {{{220, 120}, {220, 180}, {180, 180}}});
}

TEST_F(CropShapes, ShowTheSameHoweverTheFrameIsStored) {
  const Object shown{.box = {150, 100, 80, 60},
                     .keypoints = {{160, 120}, {220, 105}, {225, 150}, {165, 160}}};
  for (const char* crop :
       {"shape = 'quadrilateral'", "shape = 'square'\nkeypoints = 4\naxis = [0, 2]\nshift = [0.2, 0.4]",
        "shape = 'aligned'\ntemplate = [10, 10, 90, 12, 85, 40, 12, 42]"}) {
    const Recipe recipe = describe(crop);
    const Keypoint expected = to_stored(Keypoint{20, 40}, view(recipe, shown).picture.value_or(Sampling{}));
    for (int turn = 0; turn < 8; ++turn) {
      // The frame is stored at half its width, and turned by what undoes its orientation.
      Frame frame{.orientation = static_cast<Orientation>(turn), .pixel_aspect = 2};
      const bool swaps = turn_of(frame.orientation).swap_axes;
      frame.width = swaps ? 150 : 200;
      frame.height = swaps ? 400 : 300;
      const Rect whole{0, 0, frame.width, frame.height};
      const auto undoing = static_cast<Orientation>(turn == 1 || turn == 3 ? 4 - turn : turn);
      FrameResults stored{{shown, {.box = shown.box, .keypoints = {expected}}}};
      Reframing{{0, 0, 400, 300}, whole, box_of(whole), undoing}.apply(stored);
      const Keypoint found =
          to_stored(Keypoint{20, 40}, view(recipe, stored.objects[0], frame).picture.value_or(Sampling{}));
      EXPECT_NEAR(found.x, stored.objects[1].keypoints[0].x, 0.01) << crop << turn;
      EXPECT_NEAR(found.y, stored.objects[1].keypoints[0].y, 0.01) << crop << turn;
    }
  }
}

TEST_F(CropShapes, WhatCannotBeShownIsSaid) {
  const Recipe plates = describe("shape = 'quadrilateral'");
  const auto problem = [&](const Recipe& recipe, std::vector<Keypoint> points) {
    return view(recipe, {.label = "it", .keypoints = std::move(points)}).problem;
  };
  EXPECT_THAT(problem(plates, {{9, 9}, {9, 9}, {9, 9}, {9, 9}}), HasSubstr("no convex shape"));
  EXPECT_THAT(problem(plates, {{0, 0}, {10, 10}, {20, 20}, {30, 30}}), HasSubstr("no convex shape"));
  EXPECT_THAT(problem(plates, {{0, 0}, {100, 0}, {20, 20}, {0, 100}}), HasSubstr("no convex shape"));
  EXPECT_THAT(problem(plates, {{500, 0}, {600, 0}, {600, 50}, {500, 50}}), HasSubstr("outside the frame"));
  EXPECT_EQ(problem(plates, {{350, -20}, {600, 0}, {600, 50}, {350, 50}}), "");
  const Recipe faces = describe("shape = 'aligned'\ntemplate = [10, 10, 90, 10]");
  EXPECT_THAT(problem(faces, {{9, 9}, {9, 9}}), HasSubstr("on one spot"));
  EXPECT_THAT(problem(faces, {{9, 9}}), HasSubstr("\"it\" gets no result: it has 1 keypoints"));
}

TEST_F(CropShapes, BadKeysAreRefused) {
  for (const auto& [crop, reason] : {std::pair{"shape = 'aligned'", "crop.template"},
                                     {"shape = 'aligned'\ntemplate = [1, 2, 3]", "pairs"},
                                     {"shape = 'circle'", "crop.axis"},
                                     {"axis = [0, 5]\nkeypoints = 5", "crop.keypoints"},
                                     {"axis = [0, 0.5]", "whole numbers"},
                                     {"shift = [1, 2, 3, 4]", "crop.shift"},
                                     {"shape = 'rotated'\naxis = [0, 1]", "is unknown"}}) {
    const std::string text = crop;
    EXPECT_THAT([&] { describe(text); }, testing::ThrowsMessage<Error>(HasSubstr(reason)));
  }
}

TEST_F(CropShapes, AMaskComesBackTurned) {
  declare({1, 3, 50, 100}, {floats("out", {1, 1, 25, 50})});
  const Recipe recipe = describe("shape = 'rotated'", "[segment]\ndecoder = 'scores'");
  const Sampling picture =
      view(recipe, {.rotated = RotatedBox{200, 150, 100, 50, 30}}).picture.value_or(Sampling{});
  std::vector<float> left_half(size_t{25} * 50);
  for (size_t i = 0; i < left_half.size(); ++i) left_half[i] = i % 50 < 25 ? 1 : 0;
  const Mask mask = recipe.decode(std::vector{Tensor::floats({1, 1, 25, 50}, left_half)}, 0, picture)
                        .class_masks.at(0)
                        .mask;
  const auto at = [&](float x, float y) {
    const auto column =
        static_cast<size_t>((x - mask.area.x) / mask.area.w * static_cast<float>(mask.columns));
    return mask.cells->at(
        static_cast<size_t>((y - mask.area.y) / mask.area.h * static_cast<float>(mask.rows)) * mask.columns +
        column);
  };
  EXPECT_EQ(at(175, 135), 1);
  EXPECT_EQ(at(225, 165), 0);
  EXPECT_EQ(at(150, 190), 0) << "beside the crop";
}

TEST(ReadingOrder, FollowsATurnedPage) {
  for (const float degrees : {-60.0F, -20.0F, 0.0F, 35.0F, 90.0F}) {
    // The corners of one rectangle are the middles of two rows of two lines.
    const auto middles = corners_of({200, 150, 120, 30, degrees});
    std::vector<Object> lines;
    for (const int place : {2, 0, 3, 1}) {
      const Keypoint& middle = middles[place < 2 ? place : 5 - place];
      lines.push_back(
          {.label_id = place,
           .rotated = RotatedBox{middle.x, middle.y + static_cast<float>(place % 2), 100, 20, degrees}});
    }
    sort_for_reading(lines, kFrame);
    for (int place = 0; place < 4; ++place) EXPECT_EQ(lines[place].label_id, place) << degrees;
  }
}

}  // namespace
}  // namespace sluice::test
