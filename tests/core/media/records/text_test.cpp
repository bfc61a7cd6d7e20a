#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "core/base/error.hpp"
#include "core/media/descriptions/labels/labels.hpp"
#include "core/media/records/record.hpp"

namespace sluice::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Labels, EveryFormOfAListGivesTheSameLabels) {
  for (const std::string_view text : {
           "cat\ntraffic light\nvélo\n",
           "\uFEFFcat\r\ntraffic light\r\nvélo",
           "cat\rtraffic light\rvélo\r",
           "\n  cat \n\ntraffic light\t\nvélo\n\n\n",
           "0 cat\n1  traffic light\n2\tvélo\n",
           "2: vélo\n0: cat\n1: 'traffic light'\n",
           "1. cat\n2. traffic light\n3. vélo\n",
           "0,cat\n1,\"traffic light\"\n2,vélo\n",
           "\"0\";\"cat\";\n;;\n1;traffic light;\n2;vélo;\n",
           "{0: 'cat', 1: \"traffic light\", 2: 'v\\xe9lo',}",
           R"({"2": "v\u00e9lo", "0": "cat", "1": "traffic light"})",
           "[\n 'cat',\n 'traffic light',\n 'vélo'\n]\n",
       }) {
    EXPECT_THAT(parse_labels(text, {3}), ElementsAre("cat", "traffic light", "vélo")) << text;
  }
}

TEST(Labels, NumbersAndMarksThatBelongToALabelStay) {
  EXPECT_THAT(parse_labels("30 km/h\n50 km/h\n", {2}), ElementsAre("30 km/h", "50 km/h"));
  EXPECT_THAT(parse_labels("1\n0\n", {2}), ElementsAre("1", "0"));
  EXPECT_THAT(parse_labels("0.5l\n1.5l\n", {2}), ElementsAre("0.5l", "1.5l"));
  EXPECT_THAT(parse_labels("[unknown]\n2 wheels\n", {2}), ElementsAre("[unknown]", "2 wheels"));
  EXPECT_THAT(parse_labels(R"(['it\'s', "a, b", "\ud83d\ude00"])", {3}), ElementsAre("it's", "a, b", "😀"));
}

TEST(Labels, SkippedNumbersLabelThemselves) {
  EXPECT_THAT(parse_labels("1 cat\n3 dog\n", {4}), ElementsAre("0", "cat", "2", "dog"));
}

TEST(Labels, BrokenTextIsRefused) {
  using namespace std::string_view_literals;
  for (const auto& [text, cause] : {std::pair{"v\xE9lo"sv, "UTF-8"},
                                    {"c\0a\0t\0"sv, "UTF-8"},
                                    {"0 a\n1 b\n1 c"sv, "class 1 has two labels"},
                                    {"{0: 'a' 1: 'b'}"sv, "a comma at byte 9"},
                                    {"{0: 'a"sv, "more text"},
                                    {"{99999999999: 'a'}"sv, "not a class number"},
                                    {R"(['\ud83d, a'])"sv, "surrogate"}}) {
    const auto parse = [&text = text] { parse_labels(text, {2}); };
    EXPECT_THAT(parse, ThrowsMessage<Error>(HasSubstr(cause))) << text;
  }
}

TEST(Labels, ClassesAreChosenByLabelOrNumber) {
  const Labels labels{"cat", "Dog", "0", "bird"};
  EXPECT_THAT(select_classes(labels, {}), ElementsAre(true, true, true, true));
  EXPECT_THAT(select_classes(labels, {" dog", "3"}), ElementsAre(false, true, false, true));
  EXPECT_THAT(select_classes(labels, {"0"}), ElementsAre(false, false, true, false));
  EXPECT_THAT([&] { select_classes(labels, {"4"}); },
              ThrowsMessage<Error>(HasSubstr("no class \"4\"; its 4 classes are cat, Dog, 0, bird")));
}

TEST(Record, HasThePublishedShape) {
  const std::vector<Object> objects{{"person",
                                     0,
                                     0.91F,
                                     {11.5F, 20.3F, 57.4F, 187},
                                     {{1.26F, 2}, {3, 4}},
                                     {{"face", 1, 0.5F, {1, 2, 3, 4}}}}};
  const std::chrono::system_clock::time_point utc{std::chrono::milliseconds{1798192801200}};
  EXPECT_EQ(to_json_line({"yard", 12, 1.2, utc, 768, 432}, {objects}),
            R"({"version":1,"stream":"yard","frame":12,"pts":1.2,"utc":"2026-12-25T10:00:01.200Z",)"
            R"("width":768,"height":432,"inferred":true,"objects":[{"label":"person","label_id":0,)"
            R"("confidence":0.91,"x":11.5,"y":20.3,"w":57.4,"h":187.0,"attributes":{},"keypoints":[)"
            R"({"x":1.3,"y":2.0,"confidence":1.0},{"x":3.0,"y":4.0,"confidence":1.0}],"children":[)"
            R"({"label":"face","label_id":1,"confidence":0.5,"x":1.0,"y":2.0,"w":3.0,"h":4.0,)"
            R"("attributes":{},"keypoints":[],"children":[]}]}],"events":[]})"
            "\n");
}

TEST(Record, HoldsEveryKindOfResult) {
  const Mask mask{{0, 0, 8, 4}, 2, 2, share<uint8_t>({0, 0, 200, 130})};
  const Object object{.track = 3,
                      .predicted = true,
                      .rotated = RotatedBox{4, 2, 6, 1, 30},
                      .mask = mask,
                      .attributes = {{"colour", Attribute::Kind::label, "red", 3, 0.5F, {{"blue", 5, 0.25F}}},
                                     {"plate", Attribute::Kind::text, "A\"1", 0, 1},
                                     {.name = "e", .kind = Attribute::Kind::vector, .values = {0.5F, NAN}}}};
  const FrameResults results{
      .objects = {object},
      .class_masks = {{"scene", mask, share<std::string>({"sky"})}},
      .tensors = {{"t",
                   "u8",
                   {1, 4},
                   share<std::byte>({std::byte{'a'}, std::byte{'b'}, std::byte{'c'}, std::byte{255}})}},
      .events = {{"zone-leave", "door", 3, "person", "", 2.5}, {"line-cross", "gate", 3, "person", "in"}},
      .counts = {{"door", false, {}, 2, 1, 1}, {"gate", true, {}, 1}}};
  const std::string line = to_json_line({}, results);
  for (const char* part :
       {R"("track":3,"predicted":true,"rotated":{"cx":4.0,"cy":2.0,"w":6.0,"h":1.0,"degrees":30.0},)",
        R"("mask":{"x":0.0,"y":0.0,"w":8.0,"h":4.0,"columns":2,"rows":2,"runs":[0,2,1,2]},)",
        R"("colour":{"label":"red","label_id":3,"confidence":0.5,"runners_up":[{"label":"blue",)",
        R"("plate":{"text":"A\"1","confidence":1.0},"e":{"values":[0.5,null]}},)",
        R"([{"type":"zone-leave","zone":"door","track":3,"label":"person","seconds":2.5},)",
        R"("zone":"gate","track":3,"label":"person","direction":"in"}],)",
        R"("masks":{"scene":{"classes":[{"label":"sky","label_id":0,"share":0.5},{"label":"130",)",
        R"("runs":[0,2,200,1,130,1]}},"tensors":{"t":{"type":"u8","shape":[1,4],"data":"YWJj/w=="}},)",
        R"("counts":{"door":{"in":2,"out":1,"inside":1},"gate":{"in":1,"out":0}}})"}) {
    EXPECT_THAT(line, HasSubstr(part));
  }
}

TEST(Record, StaysJsonWhateverItHolds) {
  const std::vector<Object> objects{{"a\"\n\xFF", 0, NAN, {0.26F, -0.01F, 9.74F, INFINITY}}};
  const std::string line = to_json_line({.stream = "\\"}, {objects});
  EXPECT_THAT(line, HasSubstr(R"("stream":"\\","frame":0,"pts":null,)"));
  EXPECT_THAT(line, HasSubstr(R"("label":"a\"\n)"
                              "\uFFFD"
                              R"(","label_id":0,"confidence":null,"x":0.3,"y":0.0,"w":9.7,"h":null,)"));
}

}  // namespace
}  // namespace sluice::test
