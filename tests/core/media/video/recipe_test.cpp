#include <cmath>

#include "tests/core/media/recipe_fixture.hpp"

namespace sluice::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::string_view kPlainBoxes = "[detect]\ndecoder = 'boxes'\n";

TEST_F(RecipeTest, YoloxFitsAnyNumberOfClasses) {
  declare_yolox(1);
  EXPECT_THAT(find().assumptions, Contains(HasSubstr("the 1 classes of [detect] have no labels")));
  declare_yolox(2);
  EXPECT_THAT(find().assumptions, Contains(HasSubstr("the 2 classes of [detect] have no labels")));
  declare_yolox(80);
  const Recipe recipe = find();
  EXPECT_EQ(labels_of(recipe).at(62), "tvmonitor");
  EXPECT_EQ(recipe.input.width(), 96);
  EXPECT_EQ(recipe.input.resize, Resize::letterbox_top_left);
  EXPECT_EQ(recipe.input.frames.sample.order, ops::ChannelOrder::bgr);
  EXPECT_THAT(recipe.input.frames.sample.pad_level, ElementsAre(114, 114, 114));
  EXPECT_THAT(recipe.assumptions, Contains(HasSubstr("shipped description \"yolox\"")));
}

TEST_F(RecipeTest, YoloxDecodesCellsOfEachStrideInAnyFloatType) {
  declare_yolox(2);
  std::vector<float> rows(126 * 7);
  const auto set = [&](int row, std::vector<float> values) {
    std::copy(values.begin(), values.end(), &rows[row * 7]);
  };
  set(14, {0.5F, 0.5F, 0, std::log(2.0F), 0.8F, 0.1F, 0.5F});  // stride 8, column 2, row 1
  set(125, {0, 0, 0, 0, 1, 0.75F, 0.7F});                      // stride 32, column 2, row 1
  set(3, {0, 0, 0, 0, 0.5F, 0.5F, 0.5F});
  for (const Element element : {Element::f32, Element::f16, Element::bf16}) {
    model_.signature.outputs[0].type.element = element;
    EXPECT_THAT(summary(decode(find(), {rows})), ElementsAre("0 0.75 48 16 32 32", "1 0.40 16 4 8 16"));
  }
}

TEST_F(RecipeTest, YunetGivesFiveKeypoints) {
  declare_yunet();
  std::vector<std::vector<float>> outputs(12);
  outputs[1] = outputs[4] = {0, 0.9F};
  outputs[7] = {0, 0, 0, 0, 0.5F, 0.5F, 0, 0};
  outputs[10].resize(20);
  outputs[10][18] = 0.25F;
  outputs[10][19] = 9;
  const Findings found = decode(find(), outputs);
  ASSERT_THAT(summary(found), ElementsAre("face 0.81 16 0 16 16"));
  ASSERT_EQ(found.objects[0].keypoints.size(), 5);
  EXPECT_EQ(found.objects[0].keypoints[4].x, 20);
  EXPECT_EQ(found.objects[0].keypoints[4].y, 32);

  outputs[10][12] = NAN;
  const Findings spoiled = decode(find(), outputs);
  EXPECT_TRUE(spoiled.non_finite);
  EXPECT_THAT(spoiled.objects.at(0).keypoints, IsEmpty());
}

TEST_F(RecipeTest, UltraFaceSkipsItsBackground) {
  declare_ultraface();
  EXPECT_THAT(summary(decode(find(), {{0, 0, 1, 1, 0.1F, 0.2F, 0.3F, 0.6F}, {0.9F, 0.1F, 0.2F, 0.8F}})),
              ElementsAre("face 0.80 20 20 40 40"));
  EXPECT_THAT(labels_of(find("", write("labels.txt", "BACKGROUND\nhead\n"))), ElementsAre("head"));
}

TEST_F(RecipeTest, DetrTakesASoftmaxAndLabelsFromMetadata) {
  declare({1, 3, 100, 200}, {floats("logits", {1, 3, 3}), floats("pred_boxes", {1, 3, 4})});
  model_.signature.metadata = {{"names", "{0: 'cat', 1: 'dog'}"}};
  const Recipe recipe = find();
  const float eight = std::log(8.0F);
  EXPECT_THAT(summary(decode(
                  recipe, {{0, 0, 9, 500, 500 + eight, 500, 3, 3, 0}, {0, 0, 1, 1, 0.5F, 0.5F, 0.2F, 0.4F}})),
              ElementsAre("dog 0.80 80 30 40 40"));
  EXPECT_THAT(recipe.input.frames.sample.mean[0], FloatNear(123.675F, 1e-3F));
  EXPECT_THAT(1 / recipe.input.frames.sample.scale[2], FloatNear(57.375F, 1e-3F));
}

TEST_F(RecipeTest, BoxesComeInOtherFormsAndLayouts) {
  declare({2, 100, 200, 1}, {floats("b", {2, 1, 4}), floats("s", {2, 1})});
  write("model.toml",
        std::string(kPlainBoxes) +
            "boxes = 'b'\nscores = 's'\nbox-format = 'xywh'\nbox-units = 'pixels'\nactivation = 'sigmoid'");
  const Recipe recipe = find();
  EXPECT_EQ(recipe.input.specialisation(2).inputs[0].shape, (Shape{2, 100, 200, 1}));
  EXPECT_EQ(recipe.input.frames.sample.order, ops::ChannelOrder::grey);
  const std::vector<std::vector<float>> outputs{{1, 1, 1, 1, 190, 20, 30, 40}, {-0.01F, 0}};
  EXPECT_THAT(decode(recipe, outputs, 0).objects, IsEmpty());
  EXPECT_THAT(summary(decode(recipe, outputs, 1)), ElementsAre("0 0.50 190 20 10 40"));
}

TEST_F(RecipeTest, SuppressionIsPerClassAndCapped) {
  declare_boxes(4, 2);
  write("model.toml", kPlainBoxes);
  EXPECT_THAT(summary(decode(find(), {{0, 0, 0.5F, 0.9F, 0, 0, 0.5F, 1, 0, 0, 0.5F, 1, 0.4F, 0, 1, 1},
                                      {0.8F, 0, 0.9F, 0, 0, 0.7F, 0.6F, 0}})),
              ElementsAre("0 0.90 0 0 100 100", "1 0.70 0 0 100 100", "0 0.60 80 0 120 100"));

  declare_boxes(10000, 1);
  std::vector<float> scores(10000, 0.6F);
  scores[9999] = 0.9F;
  const Findings crowd = decode(find(), {{}, scores});
  ASSERT_EQ(crowd.objects.size(), Candidates::kLimit);
  EXPECT_EQ(crowd.objects[0].confidence, 0.9F);
}

TEST_F(RecipeTest, WhatIsNotFiniteIsDroppedAndReported) {
  declare_yolox(2);
  const Recipe recipe = find();
  const std::vector<float> good{0, 0, 0, 0, 1, 0.9F, 0, 4, 4, 0, 0, 1, 0.8F, 0};
  EXPECT_FALSE(decode(recipe, {good}).non_finite);
  const auto expect_dropped = [&](int column, float value) {
    std::vector<float> rows = good;
    rows[column] = value;
    const Findings found = decode(recipe, {rows});
    EXPECT_TRUE(found.non_finite) << column;
    EXPECT_THAT(summary(found), ElementsAre("0 0.80 36 28 8 8")) << column;
  };
  for (int column = 0; column < 7; ++column) {
    expect_dropped(column, NAN);
    expect_dropped(column, INFINITY);
  }
  expect_dropped(2, 100);  // its exponential overflows

  declare({1, 3, 8, 8}, {floats("logits", {1, 1, 2}), floats("pred_boxes", {1, 1, 4})});
  EXPECT_TRUE(decode(find(), {{9, NAN}, {}}).non_finite);
}

TEST_F(RecipeTest, SourcesRankInOrder) {
  declare_ultraface();
  EXPECT_THAT(labels_of(find()), ElementsAre("face"));
  model_.signature.metadata = {{"names", "['metadata']"}};
  EXPECT_THAT(labels_of(find()), ElementsAre("metadata"));
  write("model.toml", "[detect]\nlabels = ['beside']\nthreshold = 0.25");
  EXPECT_THAT(labels_of(find()), ElementsAre("beside"));
  EXPECT_EQ(number_of(find(), "detect.threshold"), 0.25);
  EXPECT_EQ(number_of(find(), "detect.iou-threshold"), 0.3);
  write("named.txt", "named");
  const std::string named = write("named.toml", "detect.labels-file = 'named.txt'");
  EXPECT_THAT(labels_of(find(named)), ElementsAre("named"));
  EXPECT_EQ(number_of(find(named), "detect.threshold"), 0.7);
  EXPECT_THAT(labels_of(find(named, write("option.txt", "option"))), ElementsAre("option"));
}

TEST_F(RecipeTest, AnOpenSizeComesFromTheDescriptionTheMetadataOrTheFamily) {
  declare({kDynamic, 3, kDynamic, kDynamic}, {floats("out", {})});
  model_.output_types = [](const Specialisation& inputs) {
    const Shape& shape = inputs.inputs[0].shape;
    return Types{{Element::f32, {shape[0], shape[2] * shape[3] / 1024 * 21, 6}}};
  };
  const auto shape = [&] { return find().input.specialisation(1).inputs[0].shape; };
  EXPECT_EQ(shape(), (Shape{1, 3, 640, 640}));
  model_.signature.metadata = {{"imgsz", "[64, 96]"}};
  EXPECT_EQ(shape(), (Shape{1, 3, 64, 96}));
  write("model.toml", "[input]\nwidth = 320\nheight = 160");
  EXPECT_EQ(shape(), (Shape{1, 3, 160, 320}));

  model_.output_types = [](const Specialisation&) -> Types { fail("unsupported op"); };
  EXPECT_EQ(refusal(), "unsupported op");
}

TEST_F(RecipeTest, TheDescriptionInForceGivesItselfAgain) {
  declare_yolox(80);
  const std::string shipped = find().toml;
  EXPECT_THAT(shipped, AllOf(HasSubstr("width = 96\n"), HasSubstr("\"toothbrush\"]")));
  EXPECT_EQ(find(write("again.toml", shipped)).toml, shipped);

  declare_yolox(2);
  const Recipe odd = find("", write("odd.txt", "say \"hi\" \\\nvélo"));
  EXPECT_EQ(labels_of(find(write("again.toml", odd.toml))), labels_of(odd));
}

TEST_F(RecipeTest, ADescriptionMayBeSavedAnyUsualWay) {
  declare_boxes(1, 1);
  write("model.onnx.toml", "\xEF\xBB\xBF[input]\r\n\r\nchannels = 'BGR'\r\n[detect]\r\ndecoder = 'Boxes'");
  EXPECT_EQ(find().input.frames.sample.order, ops::ChannelOrder::bgr);
  EXPECT_THAT(find().assumptions, Contains(HasSubstr("input.resize = \"stretch\"")));
}

TEST_F(RecipeTest, ASuggestedSizeReplacesOnlyAPlaceholder) {
  const auto size_for = [](const Shape& shape, const std::optional<std::string>& obstacle) {
    Description description;
    description.suggest(
        Description::parse("[input]\nwidth = 64\nheight = 48\nplaceholder-size = [32, 16]", "family"));
    const std::vector inputs{floats("picture", shape)};
    const PictureInput input =
        read_picture_input(description, inputs, [&](const SizeChange&) { return obstacle; });
    return input.specialisation(input.batch()).inputs[0].shape;
  };
  EXPECT_EQ(size_for({10, 3, 16, 32}, {}), (Shape{1, 3, 48, 64}));
  EXPECT_EQ(size_for({10, 3, 32, 32}, {}), (Shape{10, 3, 32, 32}));
  EXPECT_THROW(size_for({10, 3, 16, 32}, "anchors"), Misfit);
}

TEST_F(RecipeTest, MistakesAreRefusedWithTheirLine) {
  declare_yolox(2);
  const std::vector<std::pair<std::string, std::string>> cases{
      {"[input]\nresise = 'crop'", ":2: input.resise is unknown; [input] has layout, "},
      {"\n\nthreshold = 0.5", ":3: threshold is unknown; the top of the file has family"},
      {"[detect]\nbox-format = 'xyxy'", ":2: detect.box-format is unknown"},
      {"[match]\nclasses = 2", ":2: match.classes is unknown"},
      {"[input]\nresize = 'fit'", ":2: input.resize must be one of stretch, crop, "},
      {"[input]\nresize = crop", ":2: "},
      {"[input]\nwidth = 640", ":2: input.width differs from the model's, which is fixed at 96"},
      {"[input]\nwidth = 96.5", ":2: input.width must be a whole number"},
      {"[input]\nmean = [1, 2]", ":2: input.mean has 2 numbers for 3 channels"},
      {"[input]\nmean = [1, 'a']", ":2: input.mean: expected"},
      {"[input]\nmean = nan", ":2: input.mean: expected"},
      {"[input]\nstd = 0", ":2: input.std must be from"},
      {"[input]\nstd = 0.229", ":2: input.std is under 1"},
      {"[input]\nrange = 1", ":2: input.range must be"},
      {"[input]\npad = 256", ":2: input.pad must be from 0 to 255"},
      {"[detect]\nthreshold = 50", ":2: detect.threshold must be a number from 0 to 1, not 50"},
      {"[detect]\nthreshold = '0.5'", ":2: detect.threshold must be a number"},
      {"[detect]\nstrides = [0]", ":2: detect.strides must be whole numbers"},
      {"[detect]\ndecoder = 'ssd'", ":2: detect.decoder must be one of boxes, list, nanodet, "},
      {"[detect]\nlabels = ['a']", ":2 has 1 labels, but the model has 2 classes"},
      {"[detect]\nlabels = 'a.txt'", ":2: detect.labels must be a list"},
      {"[detect]\nlabels = ['a', 'b']\nlabels-file = 'a'", ":3: detect.labels-file cannot be"},
      {"family = 'yolo'", ":1: family must be one of arcface, "},
      {"# caf\xE9", " is not UTF-8"},
      {std::string(5000, '.'), ":1: a key has over 16 dots"},
  };
  for (const auto& [text, message] : cases) {
    const std::string path = write("model.toml", text);
    EXPECT_THAT(refusal(), HasSubstr(path + message));
  }
}

TEST_F(RecipeTest, LabelsThatDoNotFitAreRefusedWithBothNumbers) {
  declare_yolox(2);
  EXPECT_THAT(refusal(write("three.txt", "a\nb\nc")),
              HasSubstr("three.txt has 3 labels, but the model has 2 classes"));
}

TEST_F(RecipeTest, ADecoderThatCannotFitIsRefusedWithBothShapes) {
  declare({1, 3, 640, 640}, {floats("output0", {1, 84, 8400})});
  write("model.toml", "family = 'yolox'");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("f32[1,84,8400]"), HasSubstr("[1,8400,5+classes]")));
}

TEST_F(RecipeTest, WhereNothingFitsTheErrorShowsADescriptionThatWorks) {
  declare({1, 3, kDynamic, kDynamic}, {floats("conf", {1, 9, 5}), floats("loc", {1, 9, 4})});
  const std::string message = refusal();
  EXPECT_THAT(message, AllOf(HasSubstr("no shipped description fits"), HasSubstr("model.toml")));
  write("model.toml", message.substr(message.find("\n[input]")));
  EXPECT_THAT(find().assumptions, Contains(HasSubstr("the 5 classes")));
}

TEST_F(RecipeTest, OtherModelsWithBoxesAndScoresAreNotTakenForUltraFace) {
  declare_boxes(9, 80);
  EXPECT_THAT(refusal(), HasSubstr("no shipped description fits"));
}

TEST_F(RecipeTest, WhereSeveralFitTheErrorShowsHowToChoose) {
  declare({1, 3, 64, 64}, {floats("out", {1, 84, 84})});
  const std::string message = refusal();
  EXPECT_THAT(message, HasSubstr("several shipped descriptions fit (yolov8, yolox)"));
  write("model.toml", message.substr(message.find("family =")));
  EXPECT_EQ(labels_of(find()).size(), 80);
}

}  // namespace
}  // namespace sluice::test
