#include <gtest/gtest.h>

#include "core/media/results/findings.hpp"
#include "core/media/results/transform.hpp"

namespace sluice::test {
namespace {

SharedList<std::byte> bytes_of(std::string_view text) {
  const auto* bytes = reinterpret_cast<const std::byte*>(text.data());
  return share(std::vector(bytes, bytes + text.size()));
}

TEST(Kinds, FindingsAreStampedMovedAndMergedByName) {
  Findings findings{.attributes = {{.name = "colour", .text = "red"}},
                    .class_masks = {{"parts", {{1, 2, 3, 4}, 1, 1, share<uint8_t>({7})}}},
                    .tensors = {{"logits", "u8", {1}, bytes_of("a")}},
                    .maps = {{"depth", {0, 0, 4, 4}, 1, 1, 1, share<float>({2})}}};
  set_stage_of_kinds(findings, 3);
  move_kinds(findings, Stretch{.across = 2});
  Object object{.attributes = {{.name = "colour", .text = "blue"}, {.name = "make", .text = "Ford"}}};
  merge_kinds(object, std::as_const(findings));
  ASSERT_EQ(object.attributes.size(), 2);
  EXPECT_EQ(find_named(object.attributes, "colour")->text, "red");
  EXPECT_EQ(object.class_masks.at(0).stage, 3);
  EXPECT_EQ(object.class_masks.at(0).mask.area.w, 6);
  for_each_kind([](const auto& given, const auto& held) { EXPECT_EQ(given.at(0).likeness(held.back()), 1); },
                findings, object);
}

TEST(Kinds, TensorsAreWrittenInTheBase64OfRfc4648) {
  for (const auto& [text, code] :
       {std::pair{"", ""}, {"f", "Zg=="}, {"fo", "Zm8="}, {"foo", "Zm9v"}, {"foobar", "Zm9vYmFy"}})
    EXPECT_EQ(record_json::base64(*bytes_of(text)), code);
  EXPECT_EQ(record_json::base64(std::vector(300, std::byte{255})), std::string(400, '/')) << "on one line";
}

}  // namespace
}  // namespace sluice::test
