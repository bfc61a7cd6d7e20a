// The label files of other tools: Ultralytics' YAML, TensorFlow's label maps and DeepStream's lines.

#include <random>

#include "tests/core/media/recipe_fixture.hpp"

namespace sluice::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::array kYaml{
    "path: ../data  # root\ntrain: images\n\nnames:\n  0: cat\n  1: traffic light\n  2: vélo\ndownload: |\n  "
    "import os\n",
    "\uFEFFnc: 3\r\nnames: ['cat', 'traffic light',\r\n  vélo]  # names\r\nroboflow:\r\n  version: 1\r\n",
    "---\nnames:\n- cat\n- \"traffic light\"\n- \"v\\xe9lo\"\n",
    "  names: {2: vélo, 0: cat, 1: traffic light}\r  nc: 3\r",
    "arch: YOLO\nlabel_list:\n- cat\n- traffic light\n- vélo\n",
    "# classes\n- cat\n- traffic light\n- vélo\n"};
constexpr std::array kRows{"cat;traffic light;vélo",
                           "cat; traffic light ;vélo;\r\n\r\n",
                           "\"cat\",\"traffic light\",vélo\n",
                           "[cat, traffic light, vélo]",
                           "```csv\nName;note;ID\ncat;;0\n\"traffic light\";\"a;b\";1\nvélo;x;2\n```",
                           "id,name\n0,cat\n1,traffic light\n2,vélo\n",
                           "# classes\ncat;\ntraffic light;\nvélo;\n;\n"};
constexpr std::array kLabelMaps{
    "item {\n  id: 1\n  name: 'cat'\n}\nitem {\n  id: 2\n  name: 'traffic light'\n}\nitem {\n  id: 3\n  "
    "name: 'vélo'\n}\n",
    "\uFEFF# map\r\nitem: { name: \"/m/0199g\", id: 3, display_name: \"v\\303\\251lo\" },\r\n"
    "item{id:1 name:\"cat\" keypoints { id: 0 label: \"nose\" } ancestor_ids: [7, 8] frequency: RARE}\r\n"
    "item < id: 2; name: 'traffic light' >  # last"};

TEST(LabelFiles, EachFormGivesTheSameLabelsWhetherOrNotTheClassesAreCounted) {
  std::vector<std::string_view> texts(kYaml.begin(), kYaml.end());
  texts.insert(texts.end(), kRows.begin(), kRows.end());
  texts.insert(texts.end(), kLabelMaps.begin(), kLabelMaps.end());
  for (const std::string_view text : texts) {
    for (const KnownClasses& known : {KnownClasses{3}, {.first_class = 0}, {.usual_count = 3}})
      EXPECT_THAT(parse_labels(text, known), ElementsAre("cat", "traffic light", "vélo")) << text;
  }
}

TEST(LabelFiles, TheIdsOfALabelMapMeetTheModelsClasses) {
  constexpr std::string_view kGaps =
      "item { id: 1 name: 'a' } item { id: 2 name: 'b' } item { id: 4 name: 'd' }";
  EXPECT_THAT(parse_labels(kGaps, {3}), ElementsAre("a", "b", "d"));
  EXPECT_THAT(parse_labels(kGaps, {4}), ElementsAre("a", "b", "2", "d"));
  EXPECT_THAT(parse_labels(kGaps, {5}), ElementsAre("0", "a", "b", "3", "d"));
  EXPECT_THAT(parse_labels(kGaps, {.first_class = 1}), ElementsAre("0", "a", "b", "3", "d"));
  EXPECT_THAT(parse_labels(kGaps, {.usual_count = 3}), ElementsAre("a", "b", "d"));
}

TEST(LabelFiles, LabelsThatOnlyLookLikeAnotherFormStay) {
  EXPECT_THAT(parse_labels("item\nname\n", {}), ElementsAre("item", "name"));
  EXPECT_THAT(parse_labels("tench, Tinca tinca\ngoldfish\n", {}),
              ElementsAre("tench, Tinca tinca", "goldfish"));
  EXPECT_THAT(parse_labels("tench, Tinca tinca", {1}), ElementsAre("tench, Tinca tinca"));
  EXPECT_THAT(parse_labels("limit: 30\nlimit: 50", {2}), ElementsAre("limit: 30", "limit: 50"));
  EXPECT_THAT(parse_labels("vehicle:car\nvehicle:bus", {}), ElementsAre("vehicle:car", "vehicle:bus"));
  EXPECT_THAT(parse_labels("0;1;2", {}), ElementsAre("0", "1", "2"));
  EXPECT_THAT(parse_labels("0;cat", {}), ElementsAre("cat"));
  EXPECT_THAT(parse_labels("names: [no, 007, 'null']", {}), ElementsAre("no", "007", "null"));
}

TEST(LabelFiles, WhatIsBrokenOrOfAnotherKindIsRefused) {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"train: images\nval: images\n", "holds settings, such as \"train: images\""},
           {"classes = 80\nnames = coco.names\n", "holds settings"},
           {"<labels>\n<label>a</label>\n</labels>", "holds settings"},
           {"names: coco.names\n", "no list under \"names\""},
           {"nc: 3\nnames: [a, b]", "nc is 3, but there are 2 names"},
           {"names:\n  0: a\n  0: b", "class 0 has two labels"},
           {"names:\n  0: a\n  1:\n  2: c", "holds no name"},
           {"names: [a]\nnames: [b]", "line 2 starts a second list"},
           {"x: 1\nnames: [a, 'b\n", "not valid YAML"},
           {"names: " + std::string(5000, '['), "not valid YAML"},
           {"black;blue;red\ncoupe;sedan;van", "2 lines hold labels between semicolons"},
           {"id,name\n0.0,a", "the row \"0.0,a\" does not have a class number"},
           {"a;;c", "label 2 of the line is empty"},
           {"0 a\n1 b\nc\n2 d", "the line \"c\" has no class number"},
           {"item {\n id: 1\n name: 'a'\n", "a field or } on line 4"},
           {"item {\n id: 1\n name: 'a\n}", "a closing quote on line 3"},
           {"item { name: 'a' }", "an id and a name"},
           {"item { id: 1 name: 'a' }", "set first-class = 0"}}) {
    const auto parse = [&text = text] { parse_labels(text, {}); };
    EXPECT_THAT(parse, ThrowsMessage<Error>(HasSubstr(cause))) << text.substr(0, 80);
  }
}

TEST(LabelFiles, ADamagedFileGivesLabelsOrAnError) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same damage on every run
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string text = round % 3 == 0   ? kYaml[random() % kYaml.size()]
                       : round % 3 == 1 ? kRows[random() % kRows.size()]
                                        : kLabelMaps[random() % 2];
    constexpr std::string_view kMarks = "{}[]<>:;,#'\"\\\n -&*019";
    for (int change = 0; change < 3; ++change)
      text[random() % text.size()] = kMarks[random() % kMarks.size()];
    if (round % 2 == 0) text.resize(random() % text.size());
    try {
      for (const std::string& label : parse_labels(text, {random() % 4})) EXPECT_FALSE(label.empty()) << text;
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

using LabelSources = RecipeTest;

TEST_F(LabelSources, AListsFamilyOrItsDescriptionSaysWhereIdsStart) {
  const std::string map = write("map.pbtxt", kLabelMaps[0]);
  declare({1, 3, 32, 32}, {floats("output0", {1, 300, 6})});
  EXPECT_THAT(labels_of(find("", map)), ElementsAre("cat", "traffic light", "vélo"));
  write("model.toml", "[detect]\ndecoder = 'list'");
  EXPECT_THAT(refusal(map), HasSubstr("set first-class = 0"));
  write("model.toml", "[detect]\ndecoder = 'list'\nfirst-class = 1");
  EXPECT_THAT(labels_of(find("", map)), ElementsAre("0", "cat", "traffic light", "vélo"));
}

TEST_F(LabelSources, AMapThatIsOneShortIsNotShiftedToFit) {
  declare_yolox(4);
  EXPECT_THAT(refusal(write("map.pbtxt", kLabelMaps[0])),
              HasSubstr("has 3 labels, but the model has 4 classes"));
}

TEST_F(LabelSources, ClassNumbersOfAMaskTakeALabelMapToo) {
  const std::string map = write("map.pbtxt", kLabelMaps[0]);
  declare({1, 3, 2, 2}, {{"mask", {Element::i64, {1, 2, 2}}}});
  write("model.toml", "[segment]\ndecoder = 'classes'");
  EXPECT_THAT(refusal(map), HasSubstr("[segment], set first-class"));
  write("model.toml", "[segment]\ndecoder = 'classes'\nfirst-class = 1");
  EXPECT_THAT(*decode(find("", map), {{}}).class_masks.at(0).labels,
              ElementsAre("0", "cat", "traffic light", "vélo"));
}

}  // namespace
}  // namespace sluice::test
