// What each kind of output is read as, and which family a model is taken for.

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
using Rows = std::vector<std::vector<float>>;

class HeadsTest : public RecipeTest {
 protected:
  /// A 32x32 model, which has 21 cells, with the metadata of an Ultralytics export.
  void declare_export(const std::string& task, std::vector<Declared> outputs,
                      const std::string& names = "{0: 'a'}") {
    declare({1, 3, 32, 32}, std::move(outputs));
    model_.signature.metadata = {{"task", task}, {"imgsz", "[32, 32]"}, {"names", names}};
  }

  /// The first candidates of a [1,fields,21] output.
  static std::vector<float> by_column(const Rows& candidates) {
    std::vector<float> values(candidates[0].size() * 21);
    for (size_t row = 0; row < candidates.size(); ++row) {
      for (size_t field = 0; field < candidates[row].size(); ++field)
        values[field * 21 + row] = candidates[row][field];
    }
    return values;
  }

  /// "name label confidence", with any runners-up.
  std::vector<std::string> said(const Rows& outputs) {
    std::vector<std::string> lines;
    for (const Attribute& attribute : decode(find(), outputs).attributes) {
      lines.push_back(fmt::format("{} {} {:.2f}", attribute.name, attribute.text, attribute.confidence));
      for (const Guess& guess : attribute.runners_up) lines.back() += " " + guess.label;
    }
    return lines;
  }
};

TEST_F(HeadsTest, YoloExportsOfAnyNumberOfClassesNeedNoDescription) {
  for (const auto& [classes, label] : {std::pair{1, "0"}, {2, "1"}, {80, "toothbrush"}}) {
    const std::string expected = fmt::format("{} 0.50 6 16 8 4", label);
    std::vector<float> row{10, 18, 8, 4};
    row.resize(4 + classes);
    row.back() = 0.5F;
    declare({1, 3, 32, 32}, {floats("output0", {1, 4 + classes, 21})});
    EXPECT_THAT(summary(decode(find(), {by_column({row, row})})), ElementsAre(expected));

    row.insert(row.begin() + 4, 0.8F);
    row.back() = 0.625F;
    declare({1, 3, 32, 32}, {floats("output0", {1, 63, 5 + classes})});
    EXPECT_THAT(summary(decode(find(), {row})), ElementsAre(expected));
  }
  declare({1, 3, 32, 32}, {floats("output0", {1, 300, 6})});
  EXPECT_THAT(summary(decode(find(), {{6, 16, 14, 20, 0.5F, 7}})), ElementsAre("7 0.50 6 16 8 4"));
}

TEST_F(HeadsTest, MetadataTellsKeypointsFromClasses) {
  const std::vector<float> pose = by_column({{10, 18, 8, 4, 0.5F, 9, 17, 0.25F, 11, 40, 1}});
  declare_export("pose", {floats("output0", {1, 11, 21})});
  model_.signature.metadata.push_back({"kpt_shape", "[2, 3]"});
  const Findings found = decode(find(), {pose});
  ASSERT_THAT(summary(found), ElementsAre("a 0.50 6 16 8 4"));
  ASSERT_EQ(found.objects[0].keypoints.size(), 2);
  EXPECT_EQ(found.objects[0].keypoints[0].confidence, 0.25F);
  EXPECT_EQ(found.objects[0].keypoints[1].y, 32);
  EXPECT_EQ(find(write("again.toml", find().toml)).toml, find().toml);

  model_.signature.metadata.clear();
  EXPECT_THAT(failure({pose}), HasSubstr("set detect.extras"));
}

TEST_F(HeadsTest, RotatedBoxesAreSuppressedByTheirOwnOutlines) {
  declare_export("obb", {floats("output0", {1, 6, 21})});
  const float quarter = std::acos(0.0F);
  const Findings found = decode(
      find(),
      {by_column({{16, 16, 20, 2, 0.9F, quarter}, {16, 16, 20, 2, 0.8F, 0}, {16, 16, 2, 20, 0.7F, 0.01F}})});
  ASSERT_THAT(summary(found), ElementsAre("a 0.90 15 6 2 20", "a 0.80 6 15 20 2"));
  EXPECT_NEAR(std::abs(found.objects[0].rotated->degrees), 90, 1e-3);

  declare_export("obb", {floats("output0", {1, 9, 7})});
  EXPECT_THAT(summary(decode(find(), {{16, 16, 20, 2, 0.9F, 0, quarter}})), ElementsAre("a 0.90 15 6 2 20"));
}

TEST_F(HeadsTest, AMaskWeighsThePrototypesUnderItsBox) {
  // The first prototype rises across the picture; the second is constant.
  std::vector<float> prototypes(2 * 64, 1);
  for (int i = 0; i < 64; ++i) prototypes[i] = static_cast<float>(i % 8);
  const auto expect_right_half = [&](const std::vector<float>& objects) {
    const Mask mask = decode(find(), {objects, prototypes}).objects.at(0).mask.value();
    ASSERT_EQ(std::tuple(mask.area.x, mask.columns, mask.rows), std::tuple(8, 16, 4));
    for (int cell = 0; cell < 64; ++cell) EXPECT_EQ((*mask.cells)[cell] >= 128, cell % 16 >= 8) << cell;
  };
  declare_export("segment", {floats("output0", {1, 7, 21}), floats("output1", {1, 2, 8, 8})});
  expect_right_half(by_column({{16, 10, 16, 4, 0.9F, 2, -7}}));
  declare_export("segment", {floats("output0", {1, 5, 8}), floats("output1", {1, 2, 8, 8})});
  expect_right_half({8, 8, 24, 12, 0.9F, 0, 2, -7});

  prototypes[20] = NAN;
  const Findings spoiled = decode(find(), {{8, 8, 24, 12, 0.9F, 0, 2, -7}, prototypes});
  EXPECT_TRUE(spoiled.non_finite && !spoiled.objects.at(0).mask);
}

TEST_F(HeadsTest, OfFaintObjectsOnlyTheBestBoxesAreMade) {
  declare_export("segment", {floats("output0", {1, 1000, 8}), floats("output1", {1, 2, 8, 8})});
  reading_.threshold = 0.05F;
  reading_.iou_threshold = 1;
  reading_.faint_below = 0.5F;
  std::vector<float> rows;
  for (int row = 0; row < 1000; ++row)
    rows.insert(rows.end(),
                {8, 8, 24, 12, row < 10 ? 0.9F : 0.1F + static_cast<float>(row) / 4000, 0, 2, -7});
  const std::vector<Object> objects = decode(find(), {rows, std::vector<float>(2 * 64, 1)}).objects;
  ASSERT_EQ(objects.size(), 10 + 256);
  EXPECT_TRUE(objects[9].mask && !objects[10].mask);
  EXPECT_GT(objects.back().confidence, 0.28F);
}

TEST_F(HeadsTest, RtDetrIsToldFromYoloByItsMetadata) {
  declare_export("detect", {floats("output0", {1, 300, 7})}, "['a', 'b', 'c']");
  model_.signature.metadata.push_back({"description", "Ultralytics rt-detr-l model trained on coco.yaml"});
  EXPECT_THAT(summary(decode(find(), {{0.5F, 0.5F, 0.25F, 0.5F, 0, 0, 0.9F}})),
              ElementsAre("c 0.90 12 8 8 16"));
  model_.signature.outputs = {floats("output0", {1, 300, 6})};
  EXPECT_THAT(summary(decode(find(), {{0.5F, 0.5F, 0.25F, 0.5F, 0.9F, 1}})), ElementsAre("b 0.90 12 8 8 16"));
  EXPECT_EQ(find().input.resize, Resize::stretch);
  EXPECT_THAT(failure({{0, 0, 1, 1, 0.9F, 0.3F}}), HasSubstr("as a class number"));
  EXPECT_THAT(failure({{0, 0, 1, 1, 0.9F, 3}}), HasSubstr("class 3, but there are only 3 labels"));
}

TEST_F(HeadsTest, RtDetrIsToldFromDetrByItsQueries) {
  declare({1, 3, 32, 32}, {floats("logits", {1, 300, 2}), floats("pred_boxes", {1, 300, 4})});
  std::vector<float> logits(600, -9);
  logits[1] = std::log(3.0F);
  EXPECT_THAT(summary(decode(find(), {logits, {0.5F, 0.5F, 0.25F, 0.5F}})), ElementsAre("1 0.75 12 8 8 16"));
}

TEST_F(HeadsTest, BoxesInPixelsAreNotTakenForYoloxs) {
  declare_yolox(1);
  const std::vector<float> row{40, 30, 20, 16, 1, 0.9F};
  EXPECT_THAT(failure({row}), HasSubstr("already in pixels"));
  std::vector<float> unsure(126 * 6);
  unsure[125 * 6] = unsure[125 * 6 + 1] = 48;
  EXPECT_THAT(failure({unsure}), HasSubstr("already in pixels"));
  write("model.toml", "[detect]\ndecoder = 'yolo'\nlayout = 'by-row'\nobjectness = 'first'");
  EXPECT_THAT(summary(decode(find(), {row})), ElementsAre("0 0.90 30 22 20 16"));
}

TEST_F(HeadsTest, BoxesInFractionsAreNotTakenForPixels) {
  declare({1, 3, 32, 32}, {floats("output0", {1, 5, 21})});
  const std::vector<float> values = by_column(Rows(21, {0.875F, 0.875F, 0.25F, 0.25F, 0.5F}));
  EXPECT_THAT(failure({values}), HasSubstr("not in pixels"));
  write("model.toml", "[detect]\nbox-units = 'fraction'");
  EXPECT_THAT(summary(decode(find(), {values})), ElementsAre("0 0.50 24 24 8 8"));
}

TEST_F(HeadsTest, NanoDetPlusTakesTheMeanOfEachHistogram) {
  declare({1, 3, 320, 320}, {floats("output", {1, 2125, 2 + 32})});
  model_.signature.inputs[0].name = "data";
  std::vector<float> rows(2125 * 34);
  float* row = &rows[(1600 + 5 * 20 + 10) * 34];  // stride 16, column 10, row 5
  row[1] = 0.5F;
  row[2 + 1] = row[2 + 8 + 2] = row[2 + 16 + 3] = row[2 + 24] = row[2 + 24 + 1] = 50;
  EXPECT_THAT(summary(decode(find(), {rows})), ElementsAre("1 0.50 144 48 64 40"));
}

TEST_F(HeadsTest, AnSsdListEndsAtItsMarkerAndTellsPicturesApart) {
  declare({2, 3, 100, 200}, {floats("out", {1, 1, 5, 7})});
  model_.format = "openvino";
  const std::vector<float> rows{0, 1, 0.9F, 0, 0, 0.5F, 0.5F, 1, 2, 0.8F, 0.5F, 0.5F,
                                1, 1, -1,   0, 0, 0,    0,    0, 0, 0,    1,    1};
  EXPECT_THAT(summary(decode(find(), {rows}, 0)), ElementsAre("1 0.90 0 0 100 50"));
  EXPECT_THAT(summary(decode(find("", write("labels", "1 face\n2 plate")), {rows}, 1)),
              ElementsAre("plate 0.80 100 50 100 50"));
  reading_.classes = {"2"};
  EXPECT_THAT(decode(find(), {rows}, 0).objects, IsEmpty());
  reading_.classes = {"face"};
  EXPECT_THAT(refusal(), HasSubstr("has no labels, so \"face\" names no class"));
}

TEST_F(HeadsTest, AListMayBeSpreadOverOutputsCountedOrEmpty) {
  declare({1, 3, 100, 200}, {floats("b", {1, 2, 4}),
                             floats("s", {1, 2}),
                             {"c", {Element::i64, {1, 2}}},
                             {"n", {Element::i32, {1}}}});
  const std::string list = "[detect]\ndecoder = 'list'\noutputs = ['b', 's', 'c']\n";
  write("model.toml", list + "count = 'n'\ncolumns = ['y1', 'x1', 'h', 'w', 'score', 'class']");
  EXPECT_THAT(summary(decode(find(), {{1, 2, 3, 4, 50, 50, 9, 9}, {0.9F, 0.9F}, {7, 7}, {1}})),
              ElementsAre("7 0.90 2 1 4 3"));

  declare({1, 3, 100, 200},
          {floats("b", {kDynamic, 4}), floats("s", {kDynamic}), floats("c", {kDynamic, 1})});
  write("model.toml", list);
  EXPECT_THAT(decode(find(), {{}, {}, {}}).objects, IsEmpty());
  EXPECT_THAT(summary(decode(find(), {{1, 2, 3, 4}, {0.9F}, {7}})), ElementsAre("7 0.90 1 2 2 2"));
  EXPECT_THAT(failure({{1, 2, 3, 4}, {}, {7}}), HasSubstr("different numbers of objects"));
  write("model.toml", list + "columns = ['x1', 'y1', 'x2', 'y2', 'score']");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("f32[?,1]"), HasSubstr("[1,objects,5] from its outputs together")));
  write("model.toml", list + "columns = ['x1', 'y1', 'cx', 'cy', 'score', 'class']");
  EXPECT_THAT(refusal(), HasSubstr(":4: detect.columns needs score, and"));
}

TEST_F(HeadsTest, OtherInputsGetConstants) {
  declare({kDynamic, 3, 100, 200},
          {{"labels", {Element::i64, {1, 9}}}, floats("boxes", {1, 9, 4}), floats("scores", {1, 9})});
  auto& inputs = model_.signature.inputs;
  inputs.insert(inputs.begin(), {"orig_target_sizes", {Element::i64, {kDynamic, 2}}});
  const Specialisation bound = find().input.specialisation(2);
  EXPECT_THAT(bound.inputs[0].value.to_ints(), ElementsAre(200, 100, 200, 100));
  EXPECT_EQ(bound.frames->input, 1);
  write("model.toml", "[constants]\norig_target_sizes = [3, 4]");
  EXPECT_THAT(find().input.specialisation(1).inputs[0].value.to_ints(), ElementsAre(3, 4));
  inputs[0].name = "scale";
  write("model.toml", "");
  EXPECT_THAT(refusal(), HasSubstr("\"scale\" = [1, 1]"));
}

TEST_F(HeadsTest, AClassifierTakesLogitsOrProbabilities) {
  declare({1, 3, 8, 8}, {floats("out", {1, 3, 1, 1})});
  reading_.task = Task::classify;
  const std::string message = refusal();
  write("model.toml", message.substr(message.find("\n[input]")) + "labels = ['a', 'b', 'c']\ntop = 2");
  EXPECT_THAT(said({{0.1F, 0.6F, 0.3F}}), ElementsAre("model b 0.60 c"));
  EXPECT_THAT(said({{900, 900, 900 + std::log(2.0F)}}), ElementsAre("model c 0.50 a"));
  EXPECT_TRUE(decode(find(), {{0, INFINITY, 0}}).non_finite);
  reading_.threshold = 0.55F;
  EXPECT_THAT(said({{0.1F, 0.6F, 0.3F}}), ElementsAre("model b 0.60"));
  EXPECT_THAT(said({{0.2F, 0.5F, 0.3F}}), IsEmpty());
  reading_.task = Task::detect;
  EXPECT_THAT(refusal(), HasSubstr("model.toml is for sluiceclassify, not sluicedetect"));
}

TEST_F(HeadsTest, EachHeadHasATable) {
  declare({1, 3, 10, 20},
          {floats("age", {1, 1}), floats("o1", {1, 1}), floats("points", {1, 2, 2}), floats("id", {1, 2})});
  const std::string heads =
      "[classify.age]\ndecoder = 'values'\nscale = 100\n[classify.points]\ndecoder = 'landmarks'\n"
      "[classify.id]\ndecoder = 'embedding'\n[classify.'has hat']\noutput = 'o1'\nlabels = ['no', 'yes']\n";
  write("model.toml", heads);
  EXPECT_THAT(refusal(), HasSubstr("activation must be \"none\" or \"sigmoid\""));
  write("model.toml", heads + "activation = 'sigmoid'");
  const Findings found = decode(find(), {{0.25F}, {-std::log(3.0F)}, {0, 0, 0.5F, 0.25F}, {3, -4}});
  EXPECT_THAT(find_named(found.attributes, "age")->values, ElementsAre(25));
  EXPECT_THAT(find_named(found.attributes, "id")->values, ElementsAre(0.6F, -0.8F));
  EXPECT_EQ(find_named(found.attributes, "has hat")->text, "no");
  EXPECT_THAT(find_named(found.attributes, "has hat")->confidence, FloatNear(0.75F, 1e-6F));
  EXPECT_EQ(std::pair(found.keypoints.at(1).x, found.keypoints.at(1).y), std::pair(10.0F, 2.5F));
  EXPECT_EQ(find(write("again.toml", find().toml)).toml, find().toml);

  write("model.toml", heads + "activation = 'none'\nscale = 2");
  EXPECT_THAT(refusal(), HasSubstr(":12: classify.has hat.scale is unknown"));
  write("model.toml", heads + "activation = 'none'\n[classify.age2]\noutput = 'id'");
  EXPECT_THAT(refusal(write("labels", "a\nb")), HasSubstr("2 heads with labels"));
}

TEST_F(HeadsTest, TextDropsRepeatsAndBlanks) {
  declare({1, 3, 8, 8}, {floats("out", {1, 6, 4})});
  const auto steps = [](std::vector<int> best) {
    std::vector<float> values(24, 0.1F);
    for (size_t step = 0; step < best.size(); ++step) values[4 * step + best[step]] = 0.7F;
    return values;
  };
  write("model.toml", "[classify]\ndecoder = 'text'");
  EXPECT_THAT(refusal(), HasSubstr("reads 3 characters but does not say which"));
  EXPECT_THAT(refusal(write("one", "a")), HasSubstr("has 1 characters, but the model reads 3"));
  model_.signature.metadata = {{"character",
                                "\xEF\xBB\xBF"
                                "1\r\n\r\né\r\n"}};
  EXPECT_THAT(said({steps({1, 1, 0, 1, 3, 2})}), ElementsAre("text 11 é 0.70"));
  EXPECT_THAT(said({steps({0, 0, 0, 0, 0, 0})}), ElementsAre("text  0.00"));
  write("alphabet", "\"\n \n,");
  write("model.toml", "[classify]\ndecoder = 'text'\nblank = 'last'\nlabels-file = 'alphabet'");
  EXPECT_THAT(said({steps({0, 3, 0, 1, 1, 2})}), ElementsAre("text \"\" , 0.70"));
}

TEST_F(HeadsTest, SegmentationComesAsPlanesChannelsNumbersOrOneForeground) {
  const auto classes = [&](const Declared& output, const std::vector<float>& values) {
    declare({1, 3, 2, 4}, {output});
    const Findings found = decode(find(), {values});
    EXPECT_EQ(found.class_masks.at(0).mask.area.w, 4);
    return std::pair(*found.class_masks.at(0).mask.cells, *found.alpha.value().cells);
  };
  using Cells = std::vector<uint8_t>;
  reading_ = {.task = Task::segment, .opaque = {"1"}};
  write("model.toml", "[input]\nrange = [0, 1]");
  const float lead = std::log(0.55F / 0.45F);
  const std::pair expected(Cells{2, 1}, Cells{64, 191});
  EXPECT_EQ(classes(floats("out", {1, 3, 1, 2}), {-9, 0, 0, lead, lead, -1}), expected);
  EXPECT_EQ(classes(floats("out", {1, 1, 2, 3}), {-9, 0, lead, 0, lead, -1}), expected);
  EXPECT_EQ(classes({"out", {Element::i64, {1, 1, 2}}}, {200, 1}), std::pair(Cells{200, 1}, Cells{0, 255}));
  reading_.opaque = {"foreground"};
  EXPECT_EQ(classes(floats("out", {1, 1, 1, 2}), {0.25F, 0.75F}), std::pair(Cells{0, 1}, Cells{64, 191}));
  const Findings spoiled = decode(find(), {{NAN, 0}});
  EXPECT_TRUE(spoiled.non_finite && spoiled.class_masks.empty());
  declare({1, 3, 2, 4}, {floats("out", {1, 1000})});
  EXPECT_THAT(refusal(), AllOf(HasSubstr("f32[1,1000]"), HasSubstr("[1,classes,rows,columns]")));
}

TEST_F(HeadsTest, OpenVinoModelInfoDescribesTheInput) {
  declare({1, 3, 8, 8}, {floats("out", {1, 2})});
  model_.signature.metadata = {{"model_info/model_type", "Classification"},
                               {"model_info/labels", "cat dog"},
                               {"model_info/mean_values", "1 2 3"},
                               {"model_info/scale_values", "2"},
                               {"model_info/resize_type", "fit_to_window"}};
  const Recipe recipe = find();
  EXPECT_EQ(recipe.input.frames.sample.order, ops::ChannelOrder::bgr);
  EXPECT_THAT(recipe.input.frames.sample.mean, ElementsAre(1, 2, 3));
  EXPECT_THAT(recipe.input.frames.sample.scale, ElementsAre(0.5F, 0.5F, 0.5F));
  EXPECT_EQ(recipe.input.resize, Resize::letterbox_top_left);
  EXPECT_THAT(said({{0.2F, 0.8F}}), ElementsAre("model dog 0.80"));
  model_.signature.metadata[0].value = "Segmentation";
  model_.signature.outputs = {floats("out", {1, 2, 8, 8})};
  EXPECT_THAT(*decode(find(), {{}}).class_masks.at(0).labels, ElementsAre("cat", "dog"));
  model_.signature.metadata[2].value = "1 two";
  EXPECT_THAT(refusal(), HasSubstr("\"model_info/mean_values\" of "));
}

TEST_F(HeadsTest, RawOutputsNeedNoDescriptionButUseOneThatFits) {
  reading_.task = Task::infer;
  declare({2, 3, 8, 8}, {floats("rows", {2, 1}), {"whole", {Element::u8, {3}}}});
  EXPECT_THAT(find().assumptions, Contains(HasSubstr("input.range = [0, 255]")));
  const Findings found = decode(find(), {{1, 2}, {4, 5, 6}}, 1);
  EXPECT_EQ(found.tensors.at(0).shape, (Shape{1, 1}));
  EXPECT_EQ(Tensor::copy_of({Element::f32, {1}}, found.tensors[0].data->data()).to_floats()[0], 2);
  EXPECT_EQ(found.tensors.at(1).type, "u8");
  EXPECT_EQ(found.tensors[1].data->size(), 3);
  declare_yolox(2);
  EXPECT_EQ(find().input.resize, Resize::letterbox_top_left);
}

}  // namespace
}  // namespace sluice::test
