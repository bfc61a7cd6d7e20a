// The dense decoder's choices one by one, with numbers worked out by hand, and its refusals.

#include <cmath>

#include "tests/core/media/recipe_fixture.hpp"

namespace sluice::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Values = std::vector<float>;

class Dense : public RecipeTest {
 protected:
  /// Outputs are called "a", "b" and so on.
  void describe(int side, const std::vector<Shape>& shapes, const std::string& keys) {
    declare({1, 3, side, side}, {});
    for (const Shape& shape : shapes)
      model_.signature.outputs.push_back(
          floats(std::string(1, static_cast<char>('a' + model_.signature.outputs.size())), shape));
    write("model.toml", "[detect]\ndecoder = 'dense'\n" + keys);
  }

  std::vector<std::string> objects(const std::vector<Values>& outputs) {
    return summary(decode(find(), outputs));
  }

  /// Zeros, but for these pairs of a position and a value.
  static Values sparse(std::initializer_list<std::pair<size_t, float>> given) {
    Values values;
    for (const auto& [position, value] : given) {
      values.resize(std::max(values.size(), position + 1));
      values[position] = value;
    }
    return values;
  }
};

TEST_F(Dense, SsdAnchorsGrowFromStrideToStride) {
  describe(300, {{1, 1917, 1, 4}, {1, 1917, 1}},
           "fields = ['box', 'scores']\nstrides = [16, 32, 64, 128, 256, 512]\ncell-spacing = 'even'\n"
           "anchors = 'ssd'\nbox-coding = 'offsets'\nsuppression = 'none'");
  // The middle cell of 19x19 with its first two anchors, that of 5x5 with its last, and the last of all.
  const Values scores = sparse({{540, 0.9F}, {541, 0.8F}, {1683 + 12 * 6 + 5, 0.7F}, {1916, 0.6F}});
  EXPECT_THAT(objects({{}, scores}), ElementsAre("0 0.90 135 135 30 30", "0 0.80 108 129 85 42",
                                                 "0 0.70 64 64 171 171", "0 0.60 4 4 292 292"));
}

TEST_F(Dense, OctavesHaveTheirRatiosInnermost) {
  describe(128, {{1, 16, 16, 36}, {1, 8, 8, 36}, {1, 16, 16, 9}, {1, 8, 8, 9}},
           "fields = ['box', 'scores']\nstrides = [8, 16]\nanchors = 'octaves'\nanchor-scale = 3\nbox-coding "
           "= 'offsets'");
  // Cell (3, 3) of stride 16, second step, ratio 2: 48 * 2^(1/3) = 60.5 times and over the root of 2.
  EXPECT_THAT(objects({{}, {}, {}, sparse({{27 * 9 + 4, 0.9F}})}), ElementsAre("0 0.90 13 35 86 43"));
}

TEST_F(Dense, AnchorsMayBeListedInFractionsOrClipped) {
  const std::string keys = "fields = ['box', 'scores']\nbox-coding = 'offsets'\n";
  describe(100, {{2, 4}, {2, 1}},
           keys + "anchors = 'listed'\nanchor-boxes = [0, 0, 1, 1, 0.5, 0.4, 0.2, 0.1]");
  EXPECT_THAT(objects({{0, 0, 0, 0, 1, -1, 0, std::log(2.0F)}, {0, 0.9F}}),
              ElementsAre("0 0.90 60 20 20 20"));
  describe(100, {{1, 1, 4}, {1, 1, 1}},
           keys +
               "strides = [100]\nanchors = 'sizes'\nanchor-sizes = [2, 0.4]\nanchor-units = "
               "'fraction'\nanchor-clip = 'on'");
  EXPECT_THAT(objects({{0, 0, std::log(0.5F), 0}, {0.9F}}), ElementsAre("0 0.90 25 30 50 40"));
}

TEST_F(Dense, AHeatMapGivesItsPeaks) {
  describe(16, {{1, 1, 4, 4}, {1, 2, 4, 4}, {1, 2, 4, 4}},
           "fields = ['scores', 'size', 'centre']\nstrides = [4]\norigin = 'corner'\nbox-coding = "
           "'linear'\npeaks = 3\nsuppression = 'none'");
  // Cells 3 and 4 are neighbours only in memory.
  const Values heat = sparse({{3, 0.7F}, {4, 0.9F}, {9, 0.8F}, {15, 0.6F}});
  EXPECT_THAT(objects({heat, Values(32, 1), Values(32, 0.5F)}),
              ElementsAre("0 0.90 0 4 4 4", "0 0.70 12 0 4 4", "0 0.60 12 12 4 4"));
}

TEST_F(Dense, SuppressionMayWeighCrossClassesOrRest) {
  const std::string keys = "fields = ['box scores keypoints']\nlayout = 'by-row'\nkeypoints = 1\n";
  const std::vector<Values> rows{{10,   10,    50, 50, 0.9F, 0,  20, 20, 15, 10,   55, 50,
                                  0.6F, 0.55F, 30, 20, 10,   10, 50, 50, 0,  0.7F, 20, 20}};
  const auto with = [&](const std::string& key) {
    describe(100, {{1, 3, 8}}, keys + key);
    return objects(rows);
  };
  EXPECT_THAT(with(""), ElementsAre("0 0.90 10 10 40 40", "1 0.70 10 10 40 40"));
  EXPECT_THAT(with("suppression-scope = 'all'"), ElementsAre("0 0.90 10 10 40 40"));
  EXPECT_EQ(with("suppression = 'none'").size(), 3);
  EXPECT_EQ(with("suppression = 'none'\nmulti-label = 'on'").back(), "1 0.55 15 10 40 40");
  EXPECT_THAT(with("suppression = 'weighted'"), ElementsAre("0 0.90 12 10 40 40", "1 0.70 10 10 40 40"));
  EXPECT_NEAR(decode(find(), rows).objects[0].keypoints.at(0).x, 24, 1e-4);
}

TEST_F(Dense, DistancesTurnWithARotatedBox) {
  describe(64, {{1, 6, 1, 1}},
           "fields = ['box scores angle']\nstrides = [64]\nbox-coding = 'distances'\nbox-units = "
           "'pixels'\nangle-coding = 'sigmoid'");
  // A sigmoid of 0.75 is a quarter turn, so "right" points down.
  EXPECT_THAT(objects({{2, 3, 18, 3, 0.9F, std::log(3.0F)}}), ElementsAre("0 0.90 29 30 6 20"));
}

TEST_F(Dense, PrototypesMayComeFirstAndChannelsLast) {
  Values prototypes;
  for (int cell = 0; cell < 64; ++cell)
    prototypes.insert(prototypes.end(), {static_cast<float>(cell % 8), 1});
  const auto expect_right_half = [&](const Values& row) {
    const Mask mask = decode(find(), {prototypes, row}).objects.at(0).mask.value();
    ASSERT_EQ(std::tuple(mask.area.x, mask.columns, mask.rows), std::tuple(8, 16, 4));
    for (int cell = 0; cell < 64; ++cell) EXPECT_EQ((*mask.cells)[cell] >= 128, cell % 16 >= 8) << cell;
  };
  describe(32, {{1, 8, 8, 2}, {1, 1, 1, 7}}, "fields = ['mask box scores']\nstrides = [32]");
  expect_right_half({2, -7, 8, 8, 24, 12, 0.9F});
  describe(32, {{1, 8, 8, 2}, {1, 1, 7}}, "");
  write("model.toml", "[detect]\ndecoder = 'yolo'\nlayout = 'by-row'\nextras = 'mask'");
  expect_right_half({16, 10, 16, 4, 0.9F, 2, -7});
}

TEST_F(Dense, AShapeThatFitsTwoLayoutsFollowsTheOthers) {
  const std::string keys = "fields = ['box scores']\nbox-coding = 'offsets'\n";
  // Class 0 of cell (1, 2) by planes; the second value of cell (2, 4) by rows.
  const Values planes = sparse({{4 * 36 + 13, 0.9F}});
  describe(48, {{1, 6, 6, 6}, {1, 6, 3, 3}}, keys + "strides = [8, 16]");
  EXPECT_THAT(objects({planes, {}}), ElementsAre("0 0.90 8 16 8 8"));
  describe(48, {{1, 6, 6, 6}, {1, 3, 3, 6}}, keys + "strides = [8, 16]");
  EXPECT_THAT(objects({planes, {}}), IsEmpty());
  describe(48, {{1, 6, 6, 6}}, keys + "strides = [8]");
  EXPECT_THAT(refusal(),
              HasSubstr("a f32[1,6,6,6] can hold \"box scores\" in more than one layout: set detect.layout"));
  describe(48, {{1, 6, 6, 6}}, keys + "strides = [8]\nlayout = 'by-column'");
  EXPECT_THAT(objects({planes}), ElementsAre("0 0.90 8 16 8 8"));
}

TEST_F(Dense, OutputsAreNamedByOrderPositionWildcardOrShape) {
  const Values box{10, 20, 30, 40};
  const Values scores{0, 0, 0.9F, 0};
  const auto found = ElementsAre("2 0.90 10 20 20 20");
  describe(100, {{1, 3, 4}, {1, 3, 4}}, "fields = ['scores', 'box']");
  EXPECT_THAT(objects({scores, box}), found);
  describe(100, {{1, 3, 4}, {1, 3, 4}}, "fields = ['box', 'scores']\noutputs = ['*', 'a']");
  EXPECT_THAT(objects({scores, box}), found);
  for (const char* names : {"['#2', '*']", "['[b-z]', '#1 *x4']", "['b', 'a']"}) {
    describe(100, {{3, 4}, {3, 4}}, fmt::format("fields = ['scores', 'box']\noutputs = {}", names));
    EXPECT_THAT(objects({box, scores}), found) << names;
  }
  describe(100, {{1, 3}, {1}, {1, 3}, {1, 3, 4}}, "");
  write("model.toml", "[detect]\ndecoder = 'list'\noutputs = ['* *x*x4', '*', '*']\ncount = '#2'");
  EXPECT_THAT(objects({{0.9F, 0.9F}, {1}, {2}, box}), found);
}

TEST_F(Dense, TheNumberOfRowsMayBeOpen) {
  describe(100, {{kDynamic, 4}, {kDynamic, 2}}, "fields = ['box', 'scores']");
  EXPECT_THAT(objects({{}, {}}), IsEmpty());
  EXPECT_THAT(objects({{0, 0, 0, 0, 10, 20, 30, 40}, {0, 0, 0, 0.9F}}), ElementsAre("1 0.90 10 20 20 20"));
  EXPECT_THAT(failure({{10, 20, 30, 40}, {0, 0, 0, 0.9F}}), HasSubstr("1 boxes but 2 rows of scores"));
}

TEST_F(Dense, AListsKeypointsMayComeFirstInFractionsWithYBeforeX) {
  const std::string keys =
      "[detect]\ndecoder = 'list'\ncolumns = ['keypoints', 'y1', 'x1', 'y2', 'x2', 'score']\n"
      "box-units = 'fraction'\nkeypoints = 2\nkeypoint-fields = ['y', 'x', 'confidence']\n";
  const Values row{0.25F, 0.5F, 0.75F, 0.3F, 0.4F, 1, 0.2F, 0.3F, 0.6F, 0.7F, 0.9F};
  declare({1, 3, 100, 200}, {floats("people", {1, 6, 11})});
  write("model.toml", keys);
  EXPECT_THAT(failure({row}), HasSubstr("keypoint-units = \"fraction\""));
  write("model.toml", keys + "keypoint-units = 'fraction'");
  const Findings found = decode(find(), {row});
  ASSERT_THAT(summary(found), ElementsAre("0 0.90 60 20 80 40"));
  const Keypoint point = found.objects[0].keypoints.at(0);
  EXPECT_EQ(std::tuple(point.x, point.y, point.confidence), std::tuple(100, 25, 0.75F));
}

TEST_F(Dense, EveryOutputMustBeExplained) {
  const std::vector<Shape> shapes{{1, 4, 8, 8}, {1, 3, 8, 8}, {1, 1, 8, 8}};
  const std::string keys = "fields = ['box', 'scores']\nstrides = [8]\n";
  describe(64, shapes, keys);
  EXPECT_THAT(refusal(), HasSubstr("does not explain c f32[1,1,8,8]"));
  describe(64, shapes, keys + "unread = ['* *x1x*x*']");
  EXPECT_EQ(refusal(), "accepted");
}

TEST_F(Dense, MistakesNameTheirKeyAndTheShapes) {
  const std::string coded = "fields = ['box', 'scores']\nbox-coding = 'offsets'\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"fields = ['box', 'class']", ":3: detect.fields has \"class\", which is none of box, "},
      {"fields = ['box', 'size scores']", ":3: detect.fields has a second box"},
      {"fields = ['centre', 'scores']", ":3: detect.fields needs scores, and a box"},
      {"fields = ['box scores']", "set detect.layout"},
      {"fields = ['box', 'scores']\nbox-units = 'cells'",
       ":4: detect.box-units counts in cells, which needs"},
      {"fields = ['box', 'scores']\nbox-coding = 'yolov5'",
       ":4: detect.box-coding needs the model's anchors"},
      {coded + "outputs = ['a']", ":5: detect.outputs has 1 names, but needs one for each of the 2"},
      {coded + "outputs = ['box_{stride}', 'b']", "the model has no output \"box_8\""},
      {coded + "outputs = ['b', 'a']",
       "\"b\" is f32[1,84,3], but for a 64x64 input the decoder needs [1,84,4] for \"box\""},
      {coded + "strides = [8, 16]",
       "detect.fields needs [1,80,4] for \"box\", or an output for each of detect.strides"},
      {coded + "bins = 8", ":5: detect.bins has no effect"},
      {coded + "anchor-sizes = [8, 16, 32]", ":5: detect.anchor-sizes has no effect"},
      {coded + "variances = [10, 5]", ":5: detect.variances must be two numbers over 0 and up to 1"},
      {coded + "box-format = 'xyxy'", ":5: detect.box-format must be cxcywh or cycxhw"},
      {coded + "anchors-per-cell = [1, 2]",
       ":5: detect.anchors-per-cell has 2 numbers, but needs one, or one for each of 3"},
      {coded + "anchors = 'sizes'", "detect.anchor-sizes is needed"},
      {coded + "anchors = 'sizes'\nanchor-sizes = [8, 16, 32]",
       ":6: detect.anchor-sizes has 3 numbers, but 3 anchors"},
      {coded + "anchors = 'squares'\nanchor-sizes = [0.1, 0.2, 0.4]", "anchor-units = \"fraction\""},
      {coded + "anchors = 'listed'\nanchor-boxes = [8, 8, 32, 32]",
       ":6: detect.anchor-boxes must be centre x"},
      {coded + "peaks = 2", ":5: detect.peaks must be odd"}};
  for (const auto& [keys, message] : cases) {
    describe(64, {{1, 84, 4}, {1, 84, 3}}, keys);
    EXPECT_THAT(refusal(), HasSubstr(message)) << keys;
  }
}

/// One stride of 16x16 cells. The 3x3 cells around (60, 60) see an object of 40 by 24 pixels there.
class DenseValues : public Dense {
 protected:
  /// `x` and `y` are the cell's middle; `dx` and `dy` lead from there to the centre of its box.
  struct Cell {
    float x, y, dx, dy, score;
    [[nodiscard]] float logit() const { return std::log(score / (1 - score)); }
  };
  using RowOf = std::function<Values(const Cell&)>;

  /// The objects, or else the error.
  std::string outcome(const std::string& keys, const RowOf& row_of) {
    Values values;
    for (int row = 0; row < 16; ++row) {
      for (int column = 0; column < 16; ++column) {
        Cell cell{8.0F * column + 4, 8.0F * row + 4, 3 * std::sin(7.0F * column + row),
                  3 * std::cos(5.0F * row + column), 0.02F};
        if (std::abs(row - 7) <= 1 && std::abs(column - 7) <= 1)
          cell = {cell.x, cell.y, 60 - cell.x, 60 - cell.y, 0.9F};
        for (const float value : row_of(cell)) values.push_back(value);
      }
    }
    describe(128, {{1, 256, std::ssize(values) / 256}}, "strides = [8]\n" + keys);
    const std::string error = failure({values});
    return error == "decoded" ? objects({values}).at(0) : error;
  }

  /// The error gives `line`, which then mends the description.
  void expect_mended(const std::string& keys, const std::string& wrong, const std::string& line,
                     const RowOf& row_of) {
    EXPECT_THAT(outcome(keys + "\n" + wrong, row_of), HasSubstr("[detect]\n" + line)) << keys;
    EXPECT_EQ(outcome(keys + "\n" + line, row_of), "0 0.90 40 48 40 24") << keys;
  }
};

TEST_F(DenseValues, WrongScoresAreMended) {
  const std::string linear = "box-coding = 'linear'\nbox-units = 'pixels'\n";
  const auto with = [](const auto& scores) -> RowOf {
    return [scores](const Cell& c) {
      Values row{c.dx, c.dy, 40, 24};
      for (const float value : scores(c)) row.push_back(value);
      return row;
    };
  };
  expect_mended(linear, "", R"(activation = "sigmoid")",
                with([](const Cell& c) { return Values{c.logit()}; }));
  expect_mended(linear, "activation = 'sigmoid'", R"(activation = "none")",
                with([](const Cell& c) { return Values{c.score}; }));
  expect_mended(linear + "background = 'first'", "", R"(activation = "softmax")", with([](const Cell& c) {
                  return Values{2, 2 + c.logit()};
                }));
  expect_mended(linear, "", R"(background = "first")", with([](const Cell& c) {
                  return Values{1 - c.score, c.score};
                }));
  expect_mended(linear, "background = 'first'", R"(background = "last")", with([](const Cell& c) {
                  return Values{c.score, 1 - c.score};
                }));
  const std::string keys = linear + "fields = ['box objectness scores']\n";
  expect_mended(keys, "", R"(objectness-activation = "sigmoid")", with([](const Cell& c) {
                  return Values{c.logit(), 1};
                }));
  expect_mended(keys + "activation = 'sigmoid'", "", R"(objectness-activation = "none")",
                with([](const Cell& c) {
                  return Values{c.score, 20};
                }));
  EXPECT_THAT(outcome(linear, with([](const Cell& c) { return Values{c.score > 0.5F ? 90.0F : 0}; })),
              HasSubstr("a score of 90"));
}

TEST_F(DenseValues, WrongBoxesAreMended) {
  expect_mended("box-format = 'cxcywh'", "box-coding = 'offsets'", R"(box-coding = "decoded")",
                [](const Cell& c) {
                  return Values{c.x + c.dx, c.y + c.dy, 40, 24, c.score};
                });
  expect_mended("", "box-format = 'cxcywh'", R"(box-format = "cycxhw")", [](const Cell& c) {
    return Values{c.y + c.dy, c.x + c.dx, 24, 40, c.score};
  });
  expect_mended("box-coding = 'linear'", "", R"(box-format = "cycxhw")", [](const Cell& c) {
    return Values{c.dy / 8, c.dx / 8, 3, 5, c.score};
  });
  expect_mended("box-coding = 'yolov5'\nanchors = 'sizes'\nanchor-sizes = [40, 24]", "",
                R"(box-activation = "off")", [](const Cell& c) {
                  return Values{c.dx / 16 + 0.5F, c.dy / 16 + 0.5F, 0.5F, 0.5F, c.score};
                });
  expect_mended("box-coding = 'distances'\nbins = 5", "", R"(box-activation = "off")", [](const Cell& c) {
    Values row;
    for (const float side : {20 - c.dx, 12 - c.dy, 20 + c.dx, 12 + c.dy})
      row.insert(row.end(), {1 - side / 32, 0, 0, 0, side / 32});
    row.push_back(c.score);
    return row;
  });
}

TEST_F(DenseValues, OtherWrongConventionsNameTheirKeys) {
  const RowOf offsets = [](const Cell& c) { return Values{c.dx * 10 / 8, c.dy * 10 / 8, -1, -1, c.score}; };
  EXPECT_THAT(outcome("box-coding = 'offsets'", offsets),
              AllOf(HasSubstr("about 10 times too much"), HasSubstr("detect.variances")));
  EXPECT_THAT(outcome("box-coding = 'distances'", offsets), HasSubstr("no distances"));
  EXPECT_THAT(outcome("", offsets), HasSubstr("still offsets"));

  const std::string keys =
      "fields = ['box scores keypoints']\nbox-coding = 'linear'\nkeypoints = 1\nkeypoint-values = 3";
  const auto with_point = [](float x, float confidence) -> RowOf {
    return [=](const Cell& c) { return Values{c.dx / 8, c.dy / 8, 5, 3, c.score, x, 0.5F, confidence}; };
  };
  EXPECT_EQ(outcome(keys, with_point(0.5F, 1)), "0 0.90 40 48 40 24");
  EXPECT_THAT(outcome(keys, with_point(60.5F, 1)), HasSubstr("far from their box"));
  EXPECT_THAT(outcome(keys, with_point(0.5F, 3)), HasSubstr("\"visibility\""));
}

}  // namespace
}  // namespace sluice::test
