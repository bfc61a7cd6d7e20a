// Outputs of one shape in several conventions: each is read rightly, or refused with advice that works.

#include <cmath>
#include <random>

#include "core/base/text.hpp"
#include "tests/core/media/recipe_fixture.hpp"

namespace sluice::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Values = std::vector<float>;
using Rows = std::vector<Values>;

constexpr int kSide = 128;
constexpr int kCells = 16 * 16 + 8 * 8 + 4 * 4;
constexpr const char* kFound = "1 0.90 40 20 20 60";

/// A box by its centre and size, in pixels.
struct Proposal {
  float x, y, w, h;
  float score = 0;
  int class_id = 0;

  [[nodiscard]] Values sizes(float unit = 1) const { return {x / unit, y / unit, w / unit, h / unit}; }
  [[nodiscard]] Values corners(float unit = 1) const {
    return {(x - w / 2) / unit, (y - h / 2) / unit, (x + w / 2) / unit, (y + h / 2) / unit};
  }
  [[nodiscard]] Values scores(int classes) const {
    Values all(classes, score / 10);
    all[std::min(class_id, classes - 1)] = score;
    return all;
  }
  [[nodiscard]] Values logits(int classes) const {
    Values all = scores(classes);
    for (float& value : all) value = std::log(value / (1 - value));
    return all;
  }
};

Values joined_values(const Rows& parts) {
  Values all;
  for (const Values& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

/// The seed is the parameter.
class Conventions : public RecipeTest, public testing::WithParamInterface<unsigned> {
 protected:
  using RowOf = std::function<Rows(const Proposal&)>;

  Conventions() {
    model_.run = [this](const PictureInput&) {
      std::vector<Tensor> tensors;
      for (const Declared& output : model_.signature.outputs)
        tensors.push_back(Tensor::floats(output.type.shape, outputs_[tensors.size()]));
      return tensors;
    };
  }

  /// A faint box near each cell, as a trained head gives them, and one object of class 1.
  std::vector<Proposal> proposals(int anchors, size_t most = SIZE_MAX) {
    std::vector<Proposal> all;
    for (const int stride : {8, 16, 32}) {
      const int side = kSide / stride;
      for (int cell = 0; cell < anchors * side * side; ++cell) {
        const auto at = [&](int index) {
          return (static_cast<float>(index % side) + uniform(0, 1)) * static_cast<float>(stride);
        };
        const auto size = [&] { return uniform(0.5F, 2.5F) * static_cast<float>(stride); };
        all.push_back({at(cell), at(cell / side), size(), size(), uniform(0.001F, 0.05F),
                       static_cast<int>(random_() % 2)});
      }
    }
    all.resize(std::min(all.size(), most));
    all[random_() % 200] = {50, 50, 20, 60, 0.9F, 1};
    return all;
  }

  float uniform(float least, float most) { return std::uniform_real_distribution(least, most)(random_); }

  void add_output(const std::string& name, const std::vector<Proposal>& all, const RowOf& row_of,
                  bool by_column = false) {
    Rows rows;
    for (const Proposal& proposal : all) rows.push_back(joined_values(row_of(proposal)));
    const int64_t count = std::ssize(rows);
    const int64_t columns = std::ssize(rows[0]);
    Values& values = outputs_.emplace_back(count * columns);
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        values[by_column ? column * count + row : row * columns + column] = rows[row][column];
    }
    model_.signature.inputs = {floats("images", {1, 3, kSide, kSide})};
    model_.signature.outputs.push_back(
        floats(name, by_column ? Shape{1, columns, count} : Shape{1, count, columns}));
  }

  /// The objects, or else the refusal at load or on the first frame.
  std::string outcome() {
    try {
      return joined(summary(decode(find(), outputs_)), "; ");
    } catch (const Error& error) {
      return error.what();
    }
  }

  /// Saves the remedy that mentions `choice` as the description, and gives the outcome then.
  std::string after_advice(const std::string& choice = "") {
    const std::string message = outcome();
    const size_t start = message.find("model.toml:\n\n");
    if (start == std::string::npos) return "no advice in: " + message;
    const size_t mention = message.find(choice, start + 13);
    if (mention == std::string::npos) return "no such choice in: " + message;
    const size_t begin = message.rfind("\n\n", mention) + 2;
    write("model.toml", message.substr(begin, message.find("\n\n", begin) - begin));
    return outcome();
  }

  /// Saves the starting point, and then makes each change that an error asks for, by its first remedy.
  std::string after_starting_point() {
    std::string message = outcome();
    if (message.find("\n[input]") == std::string::npos) return "no starting point in: " + message;
    std::string toml = message.substr(message.find("\n[input]"));
    for (int round = 0; round < 4; ++round) {
      write("model.toml", toml);
      message = outcome();
      const size_t table = message.find("[detect]\n");
      if (table == std::string::npos) break;
      const std::string line = message.substr(table + 9, message.find('\n', table + 9) - table - 9);
      const size_t old = toml.find("\n" + line.substr(0, line.find('=')));
      toml.replace(old + 1, toml.find('\n', old + 1) - old - 1, line);
    }
    return message;
  }

  std::mt19937 random_{GetParam()};
  Rows outputs_;
};

INSTANTIATE_TEST_SUITE_P(Seeds, Conventions, testing::Range(0U, 5U));

TEST_P(Conventions, TheUsualHeadsPassWithoutAWarning) {
  add_output(
      "output0", proposals(1),
      [](const Proposal& p) {
        return Rows{p.sizes(), p.scores(3)};
      },
      true);
  EXPECT_EQ(outcome(), kFound);
  EXPECT_THAT(find().warnings, IsEmpty());
}

TEST_P(Conventions, ScoresThenBoxesAreNotTakenForYolox) {
  const auto all = proposals(1);
  add_output("scores", all, [](const Proposal& p) { return Rows{p.scores(80)}; });
  add_output("boxes", all, [](const Proposal& p) { return Rows{p.corners()}; });
  EXPECT_THAT(outcome(), HasSubstr("yolox: it does not explain boxes f32[1,336,4]"));
  EXPECT_EQ(after_starting_point(), kFound);
  EXPECT_EQ(find().input.resize, Resize::letterbox);
}

TEST_P(Conventions, BoxesThenScoresAreNotTakenForYoloNas) {
  const auto all = proposals(1);
  add_output("boxes", all, [](const Proposal& p) { return Rows{p.corners()}; });
  add_output("scores", all, [](const Proposal& p) { return Rows{p.scores(80)}; });
  EXPECT_THAT(outcome(), HasSubstr("no shipped description fits"));
}

TEST_P(Conventions, TheStartingPointLeadsToCentresAndLogits) {
  const auto all = proposals(1, 300);
  add_output("dets", all, [](const Proposal& p) { return Rows{p.sizes(kSide)}; });
  add_output("labels", all, [](const Proposal& p) { return Rows{p.logits(5)}; });
  EXPECT_EQ(after_starting_point(), kFound);
}

TEST_P(Conventions, TheStartingPointJoinsBoxesScoresAndClasses) {
  const auto all = proposals(3);
  add_output("classes", all, [](const Proposal& p) { return Rows{{static_cast<float>(p.class_id)}}; });
  add_output("scores", all, [](const Proposal& p) { return Rows{{p.score}}; });
  add_output("boxes", all, [](const Proposal& p) { return Rows{p.sizes()}; });
  EXPECT_EQ(after_starting_point(), kFound);
}

TEST_P(Conventions, OffsetsFromPriorsAreNeverReadAsBoxes) {
  const auto all = proposals(1, 250);
  add_output("loc", all, [&](const Proposal&) {
    return Rows{{uniform(-2, 2), uniform(-2, 2), uniform(-2, 2), uniform(-2, 2)}};
  });
  add_output("conf", all, [](const Proposal& p) { return Rows{p.scores(2)}; });
  EXPECT_THAT(after_starting_point(), HasSubstr("still offsets"));
}

TEST_P(Conventions, ValuesTellADeepStreamExportFromAYolov5OfOneClass) {
  add_output("output", proposals(3), [](const Proposal& p) {
    return Rows{p.corners(), {p.score, static_cast<float>(p.class_id)}};
  });
  EXPECT_EQ(outcome(), kFound);
  EXPECT_THAT(find().warnings, ElementsAre(HasSubstr("\"deepstream-yolo\" by its shapes alone")));

  for (const float class_score : {1.0F, 0.999F}) {
    outputs_.clear();
    model_.signature.outputs.clear();
    add_output("output", proposals(3), [&](const Proposal& p) {
      return Rows{p.sizes(), {p.score, class_score}};
    });
    EXPECT_EQ(outcome(), "0 0.90 40 20 20 60");
    EXPECT_THAT(find().warnings, IsEmpty());
  }
}

TEST_P(Conventions, ADeepStreamExportWithoutAnchorsWarnsOfItsInput) {
  add_output("output", proposals(1), [](const Proposal& p) {
    return Rows{p.corners(), {p.score, static_cast<float>(p.class_id)}};
  });
  model_.signature.inputs[0].name = "input";
  EXPECT_EQ(outcome(), kFound);
  EXPECT_THAT(find().warnings, ElementsAre(HasSubstr("YOLOX wants BGR")));
  EXPECT_EQ(find().input.frames.sample.order, ops::ChannelOrder::rgb);
  write("model.toml", "family = 'yolox'");
  EXPECT_EQ(after_advice("BGR"), kFound);
  EXPECT_EQ(find().input.frames.sample.order, ops::ChannelOrder::bgr);
}

TEST_P(Conventions, DecodedHeadsOfYoloxsShapeEachGetTheirOwnInput) {
  const std::vector<std::tuple<std::string, RowOf, ops::ChannelOrder>> cases{
      {"YOLOX",
       [](const Proposal& p) {
         return Rows{p.sizes(), {p.score, 0.1F, 1}};
       },
       ops::ChannelOrder::bgr},
      {"YOLOX",
       [](const Proposal& p) {
         return Rows{p.corners(kSide), {p.score, 0.1F, 1}};
       },
       ops::ChannelOrder::bgr},
      {"YOLOv6",
       [](const Proposal& p) {
         return Rows{p.sizes(), {1}, p.scores(2)};
       },
       ops::ChannelOrder::rgb},
      {"YOLOv8",
       [](const Proposal& p) {
         return Rows{p.sizes(), p.scores(2)};
       },
       ops::ChannelOrder::rgb},
      {"YOLOv8",
       [](const Proposal& p) {
         return Rows{p.corners(), p.scores(3)};
       },
       ops::ChannelOrder::rgb}};
  for (const auto& [choice, row_of, order] : cases) {
    outputs_.clear();
    model_.signature.outputs.clear();
    write("model.toml", "");
    add_output("output", proposals(1), row_of);
    ASSERT_EQ(after_advice(choice), kFound) << choice;
    EXPECT_EQ(find().input.frames.sample.order, order) << choice;
  }
}

TEST_P(Conventions, OtherColumnsOfYolov8sShapeAreNamed) {
  const std::vector<std::pair<RowOf, size_t>> cases{
      {[](const Proposal& p) {
         return Rows{p.corners(), p.scores(2)};
       },
       0},
      {[](const Proposal& p) {
         return Rows{p.sizes(kSide), p.scores(2)};
       },
       0},
      {[](const Proposal& p) {
         return Rows{p.sizes(), p.scores(2), {p.x, p.y, 0.5F, p.x, p.y, 0.5F}};
       },
       2},
      {[](const Proposal& p) {
         return Rows{p.sizes(), p.scores(2), {p.x, p.y, p.x, p.y, p.x, p.y}};
       },
       3},
      {[&](const Proposal& p) {
         return Rows{p.sizes(), p.scores(2), {p.score > 0.5F ? 0 : uniform(-0.7F, 2.3F)}};
       },
       0}};
  for (const auto& [row_of, keypoints] : cases) {
    outputs_.clear();
    model_.signature.outputs.clear();
    write("model.toml", "");
    add_output("output0", proposals(1), row_of, true);
    ASSERT_EQ(after_advice(), kFound);
    EXPECT_EQ(decode(find(), outputs_).objects[0].keypoints.size(), keypoints);
  }
}

TEST_P(Conventions, HeadsThatNoKeyCanMendAreRefusedWithoutOne) {
  add_output(
      "output0", proposals(1),
      [](const Proposal& p) {
        return Rows{p.sizes(), p.logits(3)};
      },
      true);
  EXPECT_THAT(outcome(), AllOf(HasSubstr("lack their sigmoid"), Not(HasSubstr("[detect]"))));

  outputs_.clear();
  model_.signature.outputs.clear();
  add_output("output0", proposals(3), [&](const Proposal& p) {
    return Rows{{uniform(0, 0.7F), uniform(0, 0.7F), uniform(0, 1), uniform(0, 1), p.score}, p.scores(3)};
  });
  EXPECT_THAT(outcome(), AllOf(HasSubstr("still offsets"), Not(HasSubstr("[detect]"))));
  write("model.toml", "[detect]\nvalue-checks = 'off'");
  EXPECT_NO_THROW(decode(find(), outputs_));
}

TEST_P(Conventions, ListsOf300AreToldApart) {
  const auto id = [](const Proposal& p) { return static_cast<float>(p.class_id); };
  const std::vector<std::tuple<std::string, RowOf, Resize>> cases{
      {"RT-DETR",
       [&](const Proposal& p) {
         return Rows{p.sizes(kSide), {p.score, id(p)}};
       },
       Resize::stretch},
      {"RT-DETR",
       [&](const Proposal& p) {
         return Rows{p.sizes(kSide), p.scores(2)};
       },
       Resize::stretch},
      {"",
       [&](const Proposal& p) {
         return Rows{p.corners(), {id(p), p.score}};
       },
       Resize::letterbox},
      {"",
       [&](const Proposal& p) {
         return Rows{p.sizes(), {p.score, id(p)}};
       },
       Resize::letterbox},
      {"",
       [&](const Proposal& p) {
         return Rows{p.corners(kSide), {p.score, id(p)}};
       },
       Resize::letterbox}};
  for (const auto& [choice, row_of, resize] : cases) {
    outputs_.clear();
    model_.signature.outputs.clear();
    write("model.toml", "");
    add_output("output0", proposals(1, 300), row_of);
    ASSERT_EQ(after_advice(choice), kFound);
    EXPECT_EQ(find().input.resize, resize);
  }
}

TEST_P(Conventions, SigmoidsAreToldFromASoftmaxWhateverTheQueries) {
  for (const size_t queries : {200, 300}) {
    outputs_.clear();
    model_.signature.outputs.clear();
    write("model.toml", "");
    const auto all = proposals(1, queries);
    const RowOf softmax = [](const Proposal& p) {
      return Rows{{-20, p.score > 0.5F ? 5 + std::log(9.0F) : 0, 5}};
    };
    add_output(
        "logits", all, queries == 300 ? softmax : [](const Proposal& p) { return Rows{p.logits(3)}; });
    add_output("pred_boxes", all, [](const Proposal& p) { return Rows{p.sizes(kSide)}; });
    EXPECT_EQ(after_advice("whole file"), kFound) << queries;
  }
}

TEST_P(Conventions, BoxesThatFillABlankPictureAreNotTakenForCorners) {
  const auto all = proposals(1, 200);
  add_output("logits", all, [](const Proposal&) { return Rows{{-9, -9, 5}}; });
  add_output("pred_boxes", all, [&](const Proposal&) {
    const float side = uniform(0.5F, 1);
    return Rows{{side / 2, side / 2, side, side}};
  });
  EXPECT_EQ(outcome(), "");
}

TEST_P(Conventions, OnlyTheFirstFramesAreChecked) {
  add_output(
      "output0", proposals(1),
      [](const Proposal& p) {
        return Rows{p.sizes(), p.scores(2)};
      },
      true);
  add_output(
      "odd", proposals(1),
      [](const Proposal& p) {
        return Rows{p.corners(), p.scores(2)};
      },
      true);
  model_.signature.outputs.pop_back();
  const Recipe recipe = find();
  // Frames without values do not count.
  for (int frame = 0; frame < 20; ++frame) decode(recipe, {{}});
  EXPECT_THROW(decode(recipe, {outputs_[1]}), Error);
  for (int frame = 0; frame < 8; ++frame) decode(recipe, {outputs_[0]});
  EXPECT_NO_THROW(decode(recipe, {outputs_[1]}));
}

using Families = RecipeTest;

TEST_F(Families, AnOutputThatIsNotExplainedRulesAFamilyOut) {
  for (const Shape& first : {Shape{1, kCells, 85}, {1, 84, kCells}, {1, 3 * kCells, 85}}) {
    declare({1, 3, kSide, kSide}, {floats("output0", first), floats("more", {1, kCells, 10})});
    EXPECT_THAT(refusal(), AllOf(HasSubstr("it does not explain more"), HasSubstr("No decoder reads all")));
  }
  declare({1, 3, 224, 224}, {floats("classes", {1, 1000}), floats("more", {1, 7})});
  EXPECT_THAT(refusal(), HasSubstr("imagenet: it does not explain more"));
  write("model.toml", "family = 'imagenet'");
  EXPECT_EQ(refusal(), "accepted");
}

TEST_F(Families, Yolov5MayAlsoGiveItsRawGrids) {
  declare({1, 3, kSide, kSide}, {floats("output", {1, 3 * kCells, 85}), floats("339", {1, 3, 16, 16, 85})});
  EXPECT_THAT(find().assumptions, Contains(HasSubstr("\"yolov5\"")));
}

TEST_F(Families, TwoClassesAreAFaceOnlyWithUltraFacesPriors) {
  declare_boxes(1000, 2);
  EXPECT_THAT(refusal(), HasSubstr("no shipped description fits"));
}

TEST_F(Families, AGuessedInputWarnsUntilItsAdviceIsFollowed) {
  const auto follow = [&](std::string_view about) {
    write("model.toml", "");
    const Recipe guessed = find();
    ASSERT_THAT(guessed.warnings, ElementsAre(HasSubstr(about)));
    write("model.toml", guessed.warnings[0].substr(guessed.warnings[0].find("\n[input]")));
    EXPECT_THAT(find().warnings, IsEmpty());
    EXPECT_EQ(find().toml, guessed.toml);
  };
  declare({1, 3, 224, 224}, {floats("classes", {1, 1000})});
  follow("\"imagenet\" by its shapes alone");
  // ImageNet's mean would still be taken from it.
  write("model.toml", "[input]\nrange = [-1, 1]");
  EXPECT_THAT(find().warnings, Not(IsEmpty()));
  declare_yolox(80);
  follow("not named as YOLOX names them");
  reading_.task = Task::infer;
  declare({1, 1, 224, 224}, {floats("y", {1, 7})});
  follow("Nothing says how");
}

TEST_F(Families, OneChannelIsGreyWhateverTheFamilySays) {
  for (const Shape& input : {Shape{1, 1, 64, 96}, {1, 64, 96, 1}}) {
    declare(input, {floats("out", {1, 126, 7})});
    EXPECT_EQ(find().input.frames.sample.order, ops::ChannelOrder::grey);
    EXPECT_EQ(find(write("again.toml", find().toml)).toml, find().toml);
  }
  reading_.task = Task::infer;
  declare({1, 28, 28}, {floats("out", {1, 10})});
  const std::string message = refusal();
  ASSERT_THAT(message, HasSubstr("set layout = \"nhw\" under [input]"));
  write("model.toml", "[input]\nlayout = \"nhw\"");
  EXPECT_EQ(find().input.specialisation(2).inputs[0].shape, (Shape{2, 28, 28}));
}

TEST_F(Families, EveryStartingPointLoads) {
  const std::vector<std::tuple<Task, Shape, std::vector<Declared>>> cases{
      {Task::classify, {1, 1, 48, 48}, {floats("say \"hi\"", {1, 7})}},
      {Task::classify, {1, 3, 62, 62}, {floats("age", {1, 1, 1, 1}), floats("points", {1, 1, 17, 3})}},
      {Task::classify, {1, 3, 32, kDynamic}, {floats("steps", {1, 80, 3 + 1})}},
      {Task::segment, {1, kDynamic, kDynamic, 1}, {{"mask", {Element::i64, {1, 640, 640}}}}},
      {Task::detect, {1, 3, 64, 64}, {floats("rows", {kDynamic, 7})}},
      {Task::detect, {1, 3, 64, 64}, {floats("rows", {100, 6}), {"n", {Element::i32, {1}}}}},
      {Task::detect, {1, 3, 64, 64}, {floats("dets", {1, 100, 5}), {"labels", {Element::i64, {1, 100}}}}},
      {Task::detect, {1, 3, 64, 64}, {floats("main", {1, 84, 84}), floats("auxiliary", {1, 84, 84})}}};
  write("characters.txt", "a\nb\nc");
  for (const auto& [task, input, outputs] : cases) {
    declare(input, outputs);
    reading_.task = task;
    unlink((folder_ + "/model.toml").c_str());
    const std::string message = refusal();
    ASSERT_THAT(message, HasSubstr("\n[input]"));
    write("model.toml", message.substr(message.find("\n[input]")));
    EXPECT_EQ(refusal(), "accepted") << message;
  }
}

TEST_F(Families, BoxesWhollyInThePaddingAreDropped) {
  declare_boxes(6, 1);
  write("model.toml",
        "[detect]\ndecoder = 'boxes'\nbox-units = 'pixels'\niou-threshold = 1\nmax-objects = 2");
  const Recipe recipe = find();
  // The picture lies from 50 to 150. Four boxes are beside it or touch it; two reach in by a pixel.
  const std::vector<Tensor> outputs{
      Tensor::floats({1, 6, 4}, Values{0,  0,   40, 90,  10, 0, 50, 90, 150, 0, 190, 90,
                                       60, 100, 90, 120, 10, 0, 51, 90, 149, 0, 190, 90}),
      Tensor::floats({1, 6, 1}, Values{1, 1, 1, 1, 0.8F, 0.7F})};
  EXPECT_THAT(summary(recipe.decode(outputs, 0, {{100, 100}, {0, 0, 100, 100}, {50, 0, 100, 100}})),
              ElementsAre("0 0.80 0 0 1 90", "0 0.70 99 0 1 90"));
}

}  // namespace
}  // namespace sluice::test
