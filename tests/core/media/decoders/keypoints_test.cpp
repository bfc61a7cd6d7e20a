// The heads that give keypoints, on generated outputs.

#include <cmath>
#include <random>

#include "tests/core/media/recipe_fixture.hpp"

namespace sluice::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using Rows = std::vector<std::vector<float>>;

class KeypointsTest : public RecipeTest {
 protected:
  void describe(const std::string& keys) { write("model.toml", "[classify]\n" + keys); }

  /// "x y confidence", and then any z.
  std::vector<std::string> points(const Rows& outputs) {
    std::vector<std::string> lines;
    for (const Keypoint& point : decode(find(), outputs).keypoints) {
      lines.push_back(fmt::format("{:g} {:g} {:.2f}", point.x, point.y, point.confidence) +
                      (point.z ? fmt::format(" z {:g}", *point.z) : ""));
    }
    return lines;
  }

  float uniform(float least, float most) { return std::uniform_real_distribution(least, most)(random_); }

  /// Maps of 64 rows and 48 columns, each with a Gaussian at one of these places, in cells.
  static std::vector<float> gaussians(const std::vector<Keypoint>& peaks, bool interleaved = false) {
    constexpr size_t kCells = size_t{64} * 48;
    std::vector<float> values(peaks.size() * kCells);
    for (size_t map = 0; map < peaks.size(); ++map) {
      for (size_t cell = 0; cell < kCells; ++cell) {
        const size_t row = cell / 48;
        const float distance =
            std::hypot(static_cast<float>(cell % 48) - peaks[map].x, static_cast<float>(row) - peaks[map].y);
        values[interleaved ? cell * peaks.size() + map : map * kCells + cell] =
            peaks[map].confidence * std::exp(-distance * distance / 8);
      }
    }
    return values;
  }

  std::vector<Keypoint> random_peaks() {
    std::vector<Keypoint> peaks(17);
    for (Keypoint& peak : peaks) peak = {uniform(7, 40), uniform(7, 56), uniform(0.4F, 1)};
    return peaks;
  }

  std::mt19937 random_{18};  // NOLINT(bugprone-random-generator-seed): tests repeat
};

TEST_F(KeypointsTest, FieldsComeInAnyOrder) {
  declare({1, 3, 100, 200}, {floats("out", {1, 12})});
  std::vector<std::pair<std::string, float>> fields{
      {"x", 0.25F},   {"y", 0.5F}, {"z", -0.125F}, {"skip", 7}, {"visibility", std::log(3.0F)},
      {"presence", 9}};
  for (int round = 0; round < 20; ++round) {
    std::ranges::shuffle(fields, random_);
    std::string names;
    std::vector<float> values;
    for (const auto& [name, value] : fields) {
      names += fmt::format("'{}',", name);
      values.push_back(value);
    }
    values.push_back(NAN);  // of a point that is not wanted
    describe(fmt::format("decoder = 'landmarks'\nkeypoints = 1\nz-scale = 2\nkeypoint-fields = [{}]", names));
    EXPECT_THAT(points({values}), ElementsAre("50 50 0.75 z -50")) << names;
  }
  EXPECT_EQ(find(write("again.toml", find().toml)).toml, find().toml);
}

TEST_F(KeypointsTest, WrongKeysAreNamed) {
  declare({1, 3, 100, 200}, {floats("out", {1, 4, 2}), floats("scores", {1, 3})});
  for (const auto& [keys, message] : std::vector<std::pair<std::string, std::string>>{
           {"keypoint-fields = ['x', 'w']", "has \"w\", which is none of x, y, z"},
           {"keypoint-fields = ['x', 'x']", "has \"x\" twice"},
           {"keypoint-fields = ['x', 'z']", "must have \"x\" and \"y\""},
           {"keypoint-fields = ['x', 'y', 'z']", "needs [1,points,3]"},
           {"keypoint-fields = ['y', 'x']\nkeypoint-values = 2", "only one of the two"},
           {"keypoints = 5", "is 5, but the model gives 4"},
           {"confidences = 'scores'", "needs [1,4]"},
           {"activation = 'sigmoid'", "is for `confidences`"},
           {"heat-maps = 'scores'", "needs [1,points,rows,columns]"},
           {"positions = [1, 2]", "has 2 numbers for 4 points"},
           {"positions = [1, 2, 3, -1]", "must be whole numbers"}}) {
    describe("decoder = 'landmarks'\n" + keys);
    EXPECT_THAT(refusal(), HasSubstr(message));
  }
  describe("decoder = 'landmarks'");
  EXPECT_THAT(failure({{10, 20, 30, 40, 50, 60, 70, 80}, {}}), HasSubstr("[classify]\nunits = \"pixels\""));
}

TEST_F(KeypointsTest, ConfidencesMayBeAnOutputOfTheirOwn) {
  declare({2, 3, 100, 200}, {floats("out", {2, 2, 2}), floats("scores", {2, 2, 1})});
  describe(
      "decoder = 'landmarks'\nunits = 'pixels'\nconfidences = 'scores'\nactivation = 'sigmoid'\nthreshold = "
      "0.4");
  EXPECT_THAT(points({{1, 2, 3, 4}, {0, -9}}), ElementsAre("1 2 0.50", "3 4 0.00"));
  EXPECT_THAT(points({{1, 2, 3, 4}, {-1, -9}}), IsEmpty());
  EXPECT_EQ(decode(find(), {{0, 0, 0, 0, 5, 6}, {-9, -9, 9}}, 1).keypoints.at(0).x, 5);
  EXPECT_TRUE(decode(find(), {{}, {0, NAN}}).non_finite);
}

TEST_F(KeypointsTest, NothingIsSaidOfWhatIsAbsent) {
  declare({1, 224, 224, 3}, {floats("Identity", {1, 63}), floats("Identity_1", {1, 1}),
                             floats("Identity_2", {1, 1}), floats("Identity_3", {1, 63})});
  model_.signature.inputs[0].name = "input_1";
  const Findings present = decode(find(), {{10, 20, 4}, {0.6F}, {0.9F}, {}});
  EXPECT_THAT(present.keypoints, SizeIs(21));
  EXPECT_EQ(present.keypoints[0].z, 10);
  EXPECT_EQ(find_named(present.attributes, "handedness")->text, "right");

  const Findings absent = decode(find(), {{10, 20, 4}, {0.4F}, {0.9F}, {}});
  EXPECT_THAT(absent.keypoints, IsEmpty());
  ASSERT_THAT(absent.attributes, SizeIs(1));
  EXPECT_THAT(find_named(absent.attributes, "presence")->values, ElementsAre(0.4F));
  EXPECT_TRUE(decode(find(), {{}, {NAN}, {}, {}}).non_finite);
  EXPECT_THAT(failure({{}, {7}, {}, {}}), HasSubstr("[classify.presence]\nactivation = \"sigmoid\""));
  reading_.threshold = 0.3F;
  EXPECT_THAT(points({{}, {0.4F}, {}, {}}), SizeIs(21));
}

TEST_F(KeypointsTest, OneHeadCorrectsAnother) {
  declare({1, 3, 100, 100}, {floats("a", {1, 4}), floats("b", {1, 6})});
  write("model.toml",
        "[classify.a]\ndecoder = 'landmarks'\nunits = 'pixels'\npositions = [3, 1]\n"
        "[classify.b]\ndecoder = 'landmarks'\nunits = 'pixels'\nkeypoint-fields = ['x', 'y', 'z']");
  EXPECT_THAT(points({{7, 8, 9, 10}, {1, 2, 3, 4, 5, 6}}),
              ElementsAre("1 2 1.00 z 3", "9 10 1.00 z 6", "0 0 0.00", "7 8 1.00"));
  EXPECT_THAT(points({{7, 8, 9, 10}, {NAN}}), IsEmpty());
}

TEST_F(KeypointsTest, EachRefinementComesNearerToAGaussiansTop) {
  for (const bool interleaved : {false, true}) {
    declare({1, 3, 256, 192}, {floats("maps", interleaved ? Shape{1, 64, 48, 17} : Shape{1, 17, 64, 48})});
    const std::vector<Keypoint> peaks = random_peaks();
    const Rows maps{gaussians(peaks, interleaved)};
    for (const auto& [refinement, cells] : {std::pair{"none", 0.5}, {"quarter", 0.25}, {"dark", 0.01}}) {
      describe(fmt::format("decoder = 'heat-maps'\nrefinement = '{}'", refinement));
      const std::vector<Keypoint> found = decode(find(), maps).keypoints;
      ASSERT_THAT(found, SizeIs(17));
      for (size_t i = 0; i < found.size(); ++i) {
        EXPECT_NEAR(found[i].x, 4 * peaks[i].x + 0.5, 4 * cells) << refinement;
        EXPECT_NEAR(found[i].y, 4 * peaks[i].y + 0.5, 4 * cells) << refinement;
        EXPECT_NEAR(found[i].confidence, peaks[i].confidence, 0.07);
      }
    }
  }
}

TEST_F(KeypointsTest, AnyMapGivesPointsInThePicture) {
  declare({1, 3, 16, 12}, {floats("maps", {1, 5, 4, 3})});
  for (const std::string refinement : {"quarter", "dark"}) {
    describe("decoder = 'heat-maps'\nrefinement = '" + refinement + "'");
    const Recipe recipe = find();
    for (const float size : {0.0F, 1e-30F, 1.0F, 1e38F}) {
      std::vector<float> values(60);
      for (float& value : values) value = uniform(-1, 1) * size;
      const std::vector<Keypoint> found = decode(recipe, {values}).keypoints;
      EXPECT_THAT(found, SizeIs(5));
      for (const Keypoint& point : found) {
        EXPECT_TRUE(point.x >= 0 && point.x <= 12 && point.y >= 0 && point.y <= 16);
        EXPECT_TRUE(point.confidence >= 0 && point.confidence <= 1);
      }
    }
    EXPECT_TRUE(decode(recipe, {{1, -INFINITY}}).non_finite);
  }
}

TEST_F(KeypointsTest, HeatMapsOfUnknownMakeComeWithAWarning) {
  declare({1, 3, 256, 192}, {floats("heatmaps", {1, 17, 64, 48})});
  const std::vector<Keypoint> peaks = random_peaks();
  EXPECT_THAT(find().warnings, ElementsAre(AllOf(HasSubstr("\"hrnet\""), HasSubstr("vitpose"))));
  EXPECT_NEAR(decode(find(), {gaussians(peaks)}).keypoints.at(0).x, 4 * peaks[0].x + 0.5, 1);
  model_.signature.inputs[0].name = "pixel_values";
  EXPECT_THAT(find().warnings, IsEmpty());
  EXPECT_NEAR(decode(find(), {gaussians(peaks)}).keypoints.at(0).x, peaks[0].x * 191 / 47 + 0.5, 0.05);
}

TEST_F(KeypointsTest, PoseNetAddsOffsetsToItsCells) {
  declare({1, 257, 257, 3}, {floats("MobilenetV1/heatmap_2/BiasAdd", {1, 9, 9, 17}),
                             floats("MobilenetV1/offset_2/BiasAdd", {1, 9, 9, 34}),
                             floats("MobilenetV1/displacement_fwd_2/BiasAdd", {1, 9, 9, 32}),
                             floats("MobilenetV1/displacement_bwd_2/BiasAdd", {1, 9, 9, 32})});
  model_.signature.inputs[0].name = "sub_2";
  constexpr size_t kCell = 2 * 9 + 5;
  Rows outputs{std::vector<float>(size_t{81} * 17, -9), std::vector<float>(size_t{81} * 34), {}, {}};
  outputs[0][kCell * 17 + 3] = std::log(3.0F);
  outputs[1][kCell * 34 + 3] = -4;
  outputs[1][kCell * 34 + 17 + 3] = 7;
  EXPECT_EQ(points(outputs).at(3), "167.5 60.5 0.75");
}

TEST_F(KeypointsTest, SimccTakesItsSplitRatioFromTheShapes) {
  for (const int ratio : {1, 2, 3}) {
    const int columns = 192 * ratio;
    const int rows = 256 * ratio;
    declare({1, 3, 256, 192}, {floats("simcc_y", {1, 2, rows}), floats("simcc_x", {1, 2, columns})});
    Rows outputs{std::vector<float>(2 * rows), std::vector<float>(2 * columns)};
    outputs[0][rows + 30 * ratio] = 0.9F;
    outputs[1][columns + 100 * ratio] = 0.6F;
    EXPECT_THAT(points(outputs), ElementsAre("0.5 0.5 0.00", "100.5 30.5 0.60"));
    outputs[0][5] = NAN;
    EXPECT_TRUE(decode(find(), outputs).non_finite);
  }
  describe("decoder = 'simcc'\nx = 'simcc_y'\ny = 'simcc_x'");
  EXPECT_THAT(refusal(), HasSubstr("the decoder needs [1,2,1024]"));
}

TEST_F(KeypointsTest, AFamilyExplainsEveryOutput) {
  declare({1, 3, 256, 192},
          {floats("simcc_x", {1, 2, 384}), floats("simcc_y", {1, 2, 512}), floats("simcc_z", {1, 2, 512})});
  EXPECT_THAT(refusal(), HasSubstr("rtmpose: it does not explain simcc_z"));
}

TEST_F(KeypointsTest, MoveNetIsForOnePersonOrForSix) {
  declare({1, 256, 256, 3}, {floats("output_0", {1, 1, 17, 3})});
  EXPECT_EQ(points({{0.25F, 0.5F, 0.8F}}).at(0), "128 64 0.80");
  reading_.task = Task::detect;
  EXPECT_THAT(refusal(), HasSubstr("is for sluiceclassify, not sluicedetect"));

  declare({1, kDynamic, kDynamic, 3}, {floats("output_0", {1, 6, 56})});
  model_.signature.inputs[0].name = "input";
  std::vector<float> row;
  for (int point = 0; point < 17; ++point) row.insert(row.end(), {0.25F, 0.5F, 0.8F});
  row.insert(row.end(), {0.125F, 0.25F, 0.875F, 0.75F, 0.6F});
  const Findings found = decode(find(), {row});
  ASSERT_THAT(summary(found), ElementsAre("person 0.60 64 32 128 192"));
  ASSERT_THAT(found.objects[0].keypoints, SizeIs(17));
  const Keypoint& last = found.objects[0].keypoints.back();
  EXPECT_EQ(std::tuple(last.x, last.y, last.confidence), std::tuple(128.0F, 64.0F, 0.8F));
}

}  // namespace
}  // namespace sluice::test
